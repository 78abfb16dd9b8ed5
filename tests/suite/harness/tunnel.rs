//! Relays TCP connections to the API server, as a slow link or as an HTTP CONNECT proxy. TLS passes
//! through.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use crate::harness::{RUNTIME, SERVICE_ACCOUNT, TestCluster};

pub struct Tunnel {
    pub address: SocketAddr,
    connect_requests: Arc<Mutex<Vec<String>>>,
    _task: JoinSet<()>,
}

#[derive(Clone, Copy)]
enum Mode {
    Link { round_trip: Duration },
    ConnectProxy,
}

impl Tunnel {
    /// Delays the TCP handshake by `round_trip`, and all data by half of it in each direction.
    pub fn start_link(cluster: &TestCluster, round_trip: Duration) -> Self {
        Self::start(cluster, Mode::Link { round_trip })
    }

    /// Connects every CONNECT request to `cluster`, whatever host it names.
    pub fn start_connect_proxy(cluster: &TestCluster) -> Self {
        Self::start(cluster, Mode::ConnectProxy)
    }

    fn start(cluster: &TestCluster, mode: Mode) -> Self {
        let upstream: SocketAddr = cluster.url.trim_start_matches("https://").parse().unwrap();
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, connect_requests) = (
            listener.local_addr().unwrap(),
            Arc::<Mutex<Vec<String>>>::default(),
        );
        let (mut task, requests) = (JoinSet::new(), connect_requests.clone());
        let accept_connections = async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay_connection(client, upstream, mode, requests.clone()));
            }
        };
        task.spawn_on(accept_connections, &RUNTIME);
        Self {
            address,
            connect_requests,
            _task: task,
        }
    }

    /// A kubeconfig with the shipped permissions, whose server is this link.
    pub fn write_kubeconfig(&self, cluster: &TestCluster) -> String {
        self.write_token_kubeconfig(
            cluster,
            "approver",
            &cluster.create_token(SERVICE_ACCOUNT, SERVICE_ACCOUNT),
        )
    }

    pub fn write_token_kubeconfig(&self, cluster: &TestCluster, user: &str, token: &str) -> String {
        cluster.write_kubeconfig(
            &format!("{user}-{}", self.address.port()),
            &format!("https://{}", self.address),
            token,
        )
    }

    /// The request line and headers of each CONNECT request since the last call.
    pub fn take_connect_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.connect_requests.lock().unwrap())
    }
}

async fn relay_connection(
    mut client: TcpStream,
    upstream: SocketAddr,
    mode: Mode,
    connect_requests: Arc<Mutex<Vec<String>>>,
) -> io::Result<()> {
    let delay = match mode {
        Mode::Link { round_trip } => {
            sleep(round_trip).await;
            round_trip / 2
        }
        Mode::ConnectProxy => {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                head.push(client.read_u8().await?.into());
            }
            connect_requests.lock().unwrap().push(head);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            Duration::ZERO
        }
    };
    let mut server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::try_join!(
        copy_with_delay(from_client, to_server, delay),
        copy_with_delay(from_server, to_client, delay)
    )?;
    Ok(())
}

/// Adds latency without limiting throughput.
async fn copy_with_delay(
    mut reader: ReadHalf<'_>,
    mut writer: WriteHalf<'_>,
    delay: Duration,
) -> io::Result<()> {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let read_chunks = async move {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = reader.read(&mut buffer).await {
            drop(sender.send((Instant::now() + delay, buffer[..length].to_vec())));
        }
        Ok(())
    };
    let write_chunks = async {
        while let Some((due_at, chunk)) = receiver.recv().await {
            if due_at > Instant::now() {
                sleep_until(due_at).await;
            }
            writer.write_all(&chunk).await?;
        }
        writer.shutdown().await
    };
    tokio::try_join!(read_chunks, write_chunks).map(drop)
}
