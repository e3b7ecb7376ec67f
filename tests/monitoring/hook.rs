//! A webhook on loopback that keeps what it is sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::eventually;

pub struct Hook {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    answer: String,
    /// Paths and bodies, however they were answered.
    posts: Vec<(String, Value)>,
    unanswered: Vec<TcpStream>,
}

impl Hook {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hook = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        hook.answer("200 OK");
        let state = Arc::clone(&hook.state);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(post) = read(&stream) else { continue };
                let mut state = state.lock().unwrap();
                state.posts.push(post);
                if state.answer.is_empty() {
                    state.unanswered.push(stream);
                } else {
                    let _ = write!(stream, "HTTP/1.1 {}\r\ncontent-length: 0\r\n\r\n", state.answer);
                }
            }
        });
        hook
    }

    pub fn url(&self, name: &str) -> String {
        format!("http://{}/hooks/{name}", self.address)
    }

    /// A status and any headers. If it is empty, requests are left waiting.
    pub fn answer(&self, answer: &str) {
        self.state.lock().unwrap().answer = answer.into();
    }

    pub fn posts(&self, name: &str) -> Vec<Value> {
        let (state, path) = (self.state.lock().unwrap(), format!("/hooks/{name}"));
        state.posts.iter().filter(|post| post.0 == path).map(|post| post.1.clone()).collect()
    }

    pub fn notices(&self, name: &str) -> Vec<Value> {
        self.posts(name).iter().flat_map(|post| post["notices"].as_array().unwrap().clone()).collect()
    }

    #[track_caller]
    pub fn await_notices(&self, name: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} notices have come"), || self.notices(name), |all| all.len() >= count)
    }
}

fn read(stream: &TcpStream) -> Option<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok())?;
    Some((head[0].split(' ').nth(1)?.into(), serde_json::from_reader(reader.take(length)).ok()?))
}
