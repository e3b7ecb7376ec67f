//! Just enough of an HTTP client for ten thousand of them to share a core. It keeps connections as an agent's does.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::sleep;

/// An older connection is closed when the next request is made.
const LONGEST_IDLE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Caller {
    address: SocketAddr,
    number: u32,
    token: Arc<str>,
    idle: Arc<Mutex<Vec<(TcpStream, Instant)>>>,
}

impl Caller {
    pub fn new(address: SocketAddr, number: u32, token: &str) -> Self {
        Self { address, number, token: token.into(), idle: Arc::default() }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(TcpStream, Instant)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reuse(&self) -> Option<TcpStream> {
        let is_open = |stream: &TcpStream| {
            stream.try_read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        };
        let mut idle = self.idle();
        idle.retain(|(stream, since)| since.elapsed() < LONGEST_IDLE && is_open(stream));
        idle.pop().map(|(stream, _)| stream)
    }

    /// Real agents share neither one limit on open files, nor one address and its ports.
    async fn connect(&self) -> std::io::Result<TcpStream> {
        let connect = async || {
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + self.number), 0).into())?;
            socket.connect(self.address).await
        };
        loop {
            match connect().await {
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                    sleep(Duration::from_millis(10)).await
                }
                outcome => return outcome,
            }
        }
    }

    /// With a body it is a POST.
    pub async fn call<T: DeserializeOwned>(self, route: &str, body: Option<Vec<u8>>) -> Result<T> {
        let mut stream = match self.reuse() {
            Some(stream) => stream,
            None => self.connect().await?,
        };
        let (method, body) = body.map_or(("GET", Vec::new()), |body| ("POST", body));
        let head = format!(
            "{method} /v1/agent/{route} HTTP/1.1\r\nhost: {}\r\nauthorization: Bearer {}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n",
            self.address,
            self.token,
            body.len()
        );
        stream.write_all(&[head.into_bytes(), body].concat()).await?;
        stream.readable().await?;
        let mut bytes = Vec::new();
        loop {
            bytes.reserve(8192);
            ensure!(stream.read_buf(&mut bytes).await? > 0, "the server has closed the connection");
            let Some(Answer { status, body, closes }) = parse(&bytes)? else { continue };
            self.idle().extend((!closes).then(|| (stream, Instant::now())));
            ensure!(status == 200, "{status}: {}", String::from_utf8_lossy(body));
            return Ok(serde_json::from_slice(body)?);
        }
    }
}

struct Answer<'a> {
    status: u16,
    body: &'a [u8],
    closes: bool,
}

/// `None` until all of it has come.
fn parse(bytes: &[u8]) -> Result<Option<Answer<'_>>> {
    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = response.parse(bytes)? else { return Ok(None) };
    let header =
        |name| response.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value);
    let length: usize =
        str::from_utf8(header("content-length").context("the answer has no length")?)?.parse()?;
    let (status, closes) = (response.code.unwrap_or(0), header("connection") == Some(b"close"));
    Ok(bytes.get(start..start + length).map(|body| Answer { status, body, closes }))
}
