//! Backup.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use dandori_store::{Files, Reader};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::routing::routes;
use super::{App, Caller, Routes};
use crate::audit;
use crate::driver::now;
use crate::failure::{Failure, Result};

/// A receiver that takes nothing for this long is dropped, since a backup holds up purging.
const STALL: Duration = Duration::from_secs(300);
/// A backup that was broken off takes a moment to notice.
const WINDING_UP: Duration = Duration::from_secs(5);
const PIECE: usize = 1 << 20;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(backup))
}

/// For admins: all that the server keeps, as `dandori restore` reads it. If it fails on the way, the answer breaks off.
#[utoipa::path(get, path = "/v1/backup", responses(
    (status = OK, body = [u8], content_type = "application/octet-stream"),
))]
async fn backup(State(shared): App, caller: Caller) -> Result<Response> {
    caller.must_be_admin()?;
    let deadline = Instant::now() + WINDING_UP;
    let hold = loop {
        match shared.streams.hold() {
            Some(hold) => break hold,
            None if Instant::now() < deadline => sleep(WINDING_UP / 50).await,
            None => {
                let message = "another backup is being made; try again when it is done";
                return Err(Failure::new(StatusCode::CONFLICT, message));
            }
        }
    };
    let reader = shared.blocking(|shared| Ok(Reader::connect(&shared.database)?)).await?;
    let user = caller.user.clone();
    match shared.driver.change(move |core| audit::note(core, &caller, "backup", String::new())).await {
        // That is just when a backup may be wanted.
        Err(failure) if failure.is_full_disk() => log::warn!("the audit log lacks a backup by {user}"),
        noted => noted?,
    }
    let ((pieces, made), (sender, mut receiver)) = (mpsc::channel(2), mpsc::channel(2));
    let server = Arc::clone(&shared);
    let making = tokio::task::spawn_blocking(move || {
        let files = Files { folder: server.files.clone(), bucket: server.streams.bucket().cloned() };
        let outcome = dandori_store::back_up(&reader, &server.streams, &files, now(), Pipe(pieces));
        drop(hold);
        server.trash.notify_one();
        outcome.inspect_err(|error| log::warn!("the backup by {user} is not whole: {error}")).is_ok()
    });
    tokio::spawn(async move {
        let is_sent = pass_on(made, &sender).await;
        if !(making.await.unwrap_or(false) && is_sent) {
            // The reason is in the last piece, which breaking off at once would overtake.
            sleep(Duration::from_secs(1)).await;
            let _ = sender.send_timeout(Err(io::ErrorKind::Interrupted.into()), STALL).await;
        }
    });
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)));
    let headers = [(header::CONTENT_TYPE, "application/octet-stream"), (header::CACHE_CONTROL, "no-store")];
    Ok((headers, body).into_response())
}

async fn pass_on(mut made: mpsc::Receiver<Bytes>, to: &mpsc::Sender<io::Result<Bytes>>) -> bool {
    while let Some(piece) = made.recv().await {
        if to.send_timeout(Ok(piece), STALL).await.is_err() {
            return false;
        }
    }
    true
}

struct Pipe(mpsc::Sender<Bytes>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE)];
        let sent = self.0.blocking_send(Bytes::copy_from_slice(piece));
        sent.map(|()| piece.len()).map_err(|_| io::Error::other("its receiver has gone"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
