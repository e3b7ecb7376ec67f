//! Pages as a browser without scripts gets them.

use ureq::http::{HeaderMap, Request};

use super::Cluster;

pub struct Surfer {
    pub url: String,
    /// As the `Cookie` header has it.
    pub cookie: String,
}

#[derive(Debug)]
pub struct Shown {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Surfer {
    pub fn stranger(cluster: &Cluster) -> Self {
        Self { url: cluster.login()["url"].as_str().unwrap().into(), cookie: String::new() }
    }

    pub fn admin(cluster: &Cluster) -> Self {
        Self::with_token(cluster, cluster.login()["token"].as_str().unwrap())
    }

    pub fn with_token(cluster: &Cluster, token: &str) -> Self {
        let url = Self::stranger(cluster).url;
        Self { cookie: format!("dandori-session-{}={}", url.rsplit(':').next().unwrap(), token.trim()), url }
    }

    /// `route` is a method and a path. No redirect is followed.
    #[track_caller]
    pub fn send(&self, route: &str, headers: &[(&str, &str)], body: &[u8]) -> Shown {
        let (method, path) = route.split_once(' ').unwrap();
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("cookie", &self.cookie);
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let config =
            ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None).build();
        let (parts, mut body) = config.new_agent().run(request.body(body).unwrap()).unwrap().into_parts();
        Shown {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: body.with_config().read_to_vec().unwrap(),
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Shown {
        self.send(&format!("GET {path}"), &[], b"")
    }

    /// The HTML of a page, which must be shown.
    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        self.get(path).expect(200)
    }

    /// What forms must send, as a page holds it.
    #[track_caller]
    pub fn proof(&self) -> String {
        self.page("/account").split_once("data-proof=\"").unwrap().1.split('"').next().unwrap().into()
    }

    /// Sends a form, with its proof.
    #[track_caller]
    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> Shown {
        let proof = self.proof();
        let form = serde_html_form::to_string([fields, &[("proof", &proof)]].concat()).unwrap();
        self.send(
            &format!("POST {path}"),
            &[("content-type", "application/x-www-form-urlencoded")],
            form.as_bytes(),
        )
    }
}

impl Shown {
    /// Its text, if it has this status.
    #[track_caller]
    pub fn expect(&self, status: u16) -> String {
        let text = String::from_utf8_lossy(&self.body);
        assert_eq!(self.status, status, "{text}");
        text.into()
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Where a form that has worked leads.
    #[track_caller]
    pub fn done(&self) -> String {
        self.expect(303);
        self.header("location").into()
    }
}
