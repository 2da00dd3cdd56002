//! A port on loopback that leads to a lab's API server, for programs such as `kubectl` on a host with no route to it.

use super::cluster::Record;
use crate::net::Dialer;
use anyhow::{Context, Result};
use std::net::{Ipv4Addr, SocketAddr};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub(crate) const API_PORT: u16 = 6443;

/// It is open until it is dropped.
pub(crate) struct ApiProxy {
    pub kubeconfig: NamedTempFile,
    _serving: JoinSet<()>,
}

impl ApiProxy {
    pub async fn open(record: &Record, dialer: Dialer) -> Result<Self> {
        let server = SocketAddr::from((record.nodes[0].address, API_PORT));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
        // kind puts this name in the API server's certificate.
        let here = format!("localhost:{}", listener.local_addr()?.port());
        let kubeconfig = NamedTempFile::new_in(record.folder()?)?;
        std::fs::write(
            &kubeconfig,
            std::fs::read_to_string(record.kubeconfig()?)?.replace(&server.to_string(), &here),
        )?;
        let serve = async move {
            let mut streams = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                let dialer = dialer.clone();
                streams.spawn(async move {
                    tokio::io::copy_bidirectional(&mut near, &mut dialer.connect(server).await?).await
                });
            }
        };
        Ok(Self { kubeconfig, _serving: JoinSet::from_iter([serve]) })
    }
}
