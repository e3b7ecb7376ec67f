//! Requests and answers as JSON, each on a stream of its own.

use std::io;

use futures_util::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use libp2p::StreamProtocol;
use libp2p::request_response::Codec;
use serde::de::DeserializeOwned;

use crate::message::{Answer, Request};

/// Room for a node with as many labels as it may have, of the greatest length.
pub const MESSAGE_BYTES: usize = 256 << 10;

#[derive(Clone, Default)]
pub struct Json;

impl Codec for Json {
    type Protocol = StreamProtocol;
    type Request = Request;
    type Response = Answer;

    async fn read_request<T: AsyncRead + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Request> {
        read(io, Request::is_sound).await
    }

    async fn read_response<T: AsyncRead + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Answer> {
        read(io, Answer::is_sound).await
    }

    async fn write_request<T>(&mut self, _: &StreamProtocol, io: &mut T, request: Request) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        io.write_all(&serde_json::to_vec(&request)?).await
    }

    async fn write_response<T>(&mut self, _: &StreamProtocol, io: &mut T, answer: Answer) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        io.write_all(&serde_json::to_vec(&answer)?).await
    }
}

async fn read<M: DeserializeOwned>(io: impl AsyncRead + Unpin, is_sound: fn(&M) -> bool) -> io::Result<M> {
    let mut bytes = Vec::new();
    io.take(MESSAGE_BYTES as u64).read_to_end(&mut bytes).await?;
    Some(serde_json::from_slice(&bytes)?).filter(is_sound).ok_or(io::ErrorKind::InvalidData.into())
}
