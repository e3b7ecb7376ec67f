//! Where requests come in. They are let through only while this server leads, and otherwise told why not.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::{IncomingStream, Listener};
use dandori_model::limits;
use dandori_store::Lease;
use futures_util::StreamExt;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tower::{ServiceExt, service_fn};

use super::Site;
use super::seats::Seats;
use crate::failure::{Failure, IN_DOUBT};
use crate::tls::TlsListener;

/// Says that the request was not looked at, and may be sent to another server.
const NOT_SERVING: (&str, &str) = ("dandori-not-serving", "1");
const CLOSING_PATIENCE: Duration = Duration::from_secs(1);

/// The site's socket, for the current runtime.
pub struct Entrance {
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
}

impl Entrance {
    pub fn new(site: &Site) -> Result<Self> {
        let listener = site.listener.try_clone().and_then(TcpListener::from_std).context("cannot listen")?;
        Ok(Self { listener, tls: site.certificate.as_ref().map(|it| Arc::clone(&it.config)) })
    }

    pub async fn serve(self, router: Router, until: impl Future<Output = ()> + Send + 'static) {
        match self.tls {
            Some(tls) => serve(TlsListener::new(self.listener, tls), router, until).await,
            None => serve(self.listener, router, until).await,
        }
    }
}

async fn serve<L: Listener<Addr = SocketAddr>>(
    listener: L,
    router: Router,
    until: impl Future<Output = ()> + Send + 'static,
) {
    // Given the router itself, axum would make a copy of all its routes for each connection.
    let (router, seats) = (router.with_state::<()>(()), Arc::<Seats>::default());
    let connect = service_fn(move |_: IncomingStream<'_, L>| {
        let (router, seats) = (router.clone().into_service(), Arc::clone(&seats));
        async move {
            let seat = Arc::new(seats.take().await);
            Ok::<_, Infallible>(router.map_response(move |mut response: Response| {
                if seat.are_scarce() {
                    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                response
            }))
        }
    });
    let _ = axum::serve(listener, connect).with_graceful_shutdown(until).await;
}

pub fn open(router: Router, lease: Option<Lease>) -> Router {
    match lease {
        Some(lease) => router.layer(middleware::from_fn_with_state(lease, while_leading)),
        None => router,
    }
}

async fn while_leading(State(lease): State<Lease>, request: Request, next: Next) -> Response {
    if !lease.is_held() {
        return turn_away(
            request,
            "this server has lost touch with its database, and goes on when that is back",
        );
    }
    tokio::select! {
        biased;
        response = next.run(request) => response,
        why = lease.over() => {
            Failure::new(StatusCode::SERVICE_UNAVAILABLE, why + IN_DOUBT).into_response()
        }
    }
}

fn turn_away(request: Request, why: &str) -> Response {
    // A client that is cut off while it sends would not read the reason.
    let mut body = request.into_body().into_data_stream();
    tokio::spawn(timeout(
        limits::LONG_POLL.into(),
        async move { while let Some(Ok(_)) = body.next().await {} },
    ));
    ([NOT_SERVING], Failure::new(StatusCode::SERVICE_UNAVAILABLE, why)).into_response()
}

/// Turns every request away, while this server does not lead.
pub struct Porter {
    runtime: Runtime,
    why: watch::Sender<String>,
    dismiss: oneshot::Sender<()>,
    serving: JoinHandle<()>,
}

impl Porter {
    pub fn start(site: &Site, why: String) -> Result<Self> {
        let mut builder = runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("standby").enable_all().build();
        let runtime = runtime.context("cannot start the server's threads")?;
        let _inside = runtime.enter();
        let ((why, told), (dismiss, dismissed)) = (watch::channel(why), oneshot::channel());
        let router = Router::new().fallback(async move |request: Request| turn_away(request, &told.borrow()));
        let serving = runtime.spawn(Entrance::new(site)?.serve(router, async { _ = dismissed.await }));
        Ok(Self { runtime, why, dismiss, serving })
    }

    /// Says whether it is news.
    pub fn tell(&self, why: &str) -> bool {
        self.why.send_replace(why.into()) != why
    }

    pub fn stop(self) {
        drop(self.dismiss);
        let _ = self.runtime.block_on(async { timeout(CLOSING_PATIENCE, self.serving).await });
    }
}
