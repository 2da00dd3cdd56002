//! A loopback port that leads to a lab's API server, for programs such as `kubectl` on a host with no route to the lab.

use crate::net::Dialer;
use anyhow::{Context, Result};
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// The port stays open until this is dropped.
pub(crate) struct ApiProxy {
    /// A kubeconfig that points at the port.
    pub kubeconfig: NamedTempFile,
    _accept_task: JoinSet<()>,
}

impl ApiProxy {
    /// Forwards connections to `server`. The proxy's kubeconfig is a copy of `kubeconfig`, and is created in `folder`.
    pub async fn open(server: SocketAddr, dialer: Dialer, kubeconfig: &Path, folder: &Path) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
        // kind puts the name `localhost` in the API server's certificate.
        let proxy_address = format!("localhost:{}", listener.local_addr()?.port());
        let copy = NamedTempFile::new_in(folder)?;
        fs::write(&copy, fs::read_to_string(kubeconfig)?.replace(&server.to_string(), &proxy_address))?;
        let accept = async move {
            let mut connections = JoinSet::new();
            while let Ok((mut client, _)) = listener.accept().await {
                let dialer = dialer.clone();
                connections.spawn(async move {
                    tokio::io::copy_bidirectional(&mut client, &mut dialer.connect(server).await?).await
                });
            }
        };
        Ok(Self { kubeconfig: copy, _accept_task: JoinSet::from_iter([accept]) })
    }
}
