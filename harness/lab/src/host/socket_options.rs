//! The socket options that only Linux has.

pub(crate) use system::{bind_to_interface, set_acknowledgement_timeout};

#[cfg(target_os = "linux")]
mod system {
    use socket2::SockRef;
    use std::{io, os::fd::AsFd, time::Duration};

    /// Makes `socket` send and receive only through the network interface with this name.
    pub(crate) fn bind_to_interface(socket: &impl AsFd, interface: &str) -> io::Result<()> {
        SockRef::from(socket).bind_device(Some(interface.as_bytes()))
    }

    /// Makes a TCP connection fail once data that it sent has gone unacknowledged for `timeout`.
    pub(crate) fn set_acknowledgement_timeout(socket: &impl AsFd, timeout: Duration) -> io::Result<()> {
        SockRef::from(socket).set_tcp_user_timeout(Some(timeout))
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::{io, os::fd::AsFd, time::Duration};

    /// A lab's bridge is never on this machine, so this error makes the lab use the relay.
    pub(crate) fn bind_to_interface(_socket: &impl AsFd, _interface: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The timeout matters only where outages are measured. Those connections are made by the relay, on Linux.
    pub(crate) fn set_acknowledgement_timeout(_socket: &impl AsFd, _timeout: Duration) -> io::Result<()> {
        Ok(())
    }
}
