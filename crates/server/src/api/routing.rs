//! One list of routes, from which both the router and the OpenAPI document are made. The document is made only when
//! it is asked for, since making it takes more memory than all else in an idle server.

use std::sync::Arc;

use axum::Router;
use utoipa::openapi::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::shared::Shared;

pub struct Route {
    pub serve: fn(Router<Arc<Shared>>) -> Router<Arc<Shared>>,
    pub describe: fn(OpenApiRouter<Arc<Shared>>) -> OpenApiRouter<Arc<Shared>>,
}

/// Takes handlers that have a `#[utoipa::path]`.
macro_rules! routes {
    ($($($handler:ident)::+),+ $(,)?) => {
        [$($crate::api::routing::Route {
            serve: |router| {
                use utoipa_axum::PathItemExt;
                let path = utoipa_axum::routes!(@path [path()] of $($handler)::+);
                utoipa_axum::routes!(@path [methods()] of $($handler)::+).iter().fold(router, |router, method| {
                    router.route(&path, axum::routing::on(method.to_method_filter(), $($handler)::+))
                })
            },
            describe: |document| document.routes(utoipa_axum::routes!($($handler)::+)),
        }),+]
    };
}
pub(super) use routes;

pub struct Routes(Vec<Route>);

impl Routes {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn routes(mut self, routes: impl IntoIterator<Item = Route>) -> Self {
        self.0.extend(routes);
        self
    }

    pub fn merge(self, other: Self) -> Self {
        self.routes(other.0)
    }

    pub fn router(self) -> Router<Arc<Shared>> {
        self.0.iter().fold(Router::new(), |router, route| (route.serve)(router))
    }

    pub fn describe(self, outline: OpenApi) -> OpenApi {
        let outline = OpenApiRouter::with_openapi(outline);
        self.0.iter().fold(outline, |document, route| (route.describe)(document)).into_openapi()
    }
}
