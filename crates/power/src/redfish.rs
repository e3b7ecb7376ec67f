//! Switches a system on as DMTF's Redfish specification (DSP0266) has it: by following links, with Basic authentication.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use dandori_model::power::Controller;
use serde_json::{Value, json};
use ureq::http::{Method, Request, StatusCode, header};

use crate::http::{self, Peer};
use crate::quote;

const ROOT: &str = "/redfish/v1/";

struct Service<'a> {
    origin: &'a str,
    authorization: Option<String>,
    password: &'a str,
    is_verified: bool,
}

pub fn power_on(controller: &Controller, password: &str, is_verified: bool) -> Result<(), String> {
    let address = controller.address.trim_end_matches('/');
    let (origin, path) = address.split_at(address.match_indices('/').nth(2).map_or(address.len(), |it| it.0));
    let authorization = controller
        .user
        .as_ref()
        .map(|user| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
    let service = Service { origin, authorization, password, is_verified };
    let mut found = service.get(if ROOT.starts_with(path) { ROOT } else { path })?;
    if let Some(systems) = found["Systems"]["@odata.id"].as_str() {
        found = service.get(systems)?;
    }
    if let Some(members) = found["Members"].as_array() {
        let [only] = &members[..] else {
            return Err(format!(
                "its controller has {} systems; give --redfish the URL of one",
                members.len()
            ));
        };
        found = service.get(only["@odata.id"].as_str().unwrap_or_default())?;
    }
    // Many controllers refuse to switch on what is on.
    if matches!(found["PowerState"].as_str(), Some("On" | "PoweringOn")) {
        return Ok(());
    }
    let target = found["Actions"]["#ComputerSystem.Reset"]["target"].as_str();
    let target =
        target.ok_or("its controller offers no way to switch it on; check the URL given to --redfish")?;
    service.ask(Method::POST, target, json!({ "ResetType": "On" }).to_string()).map(drop)
}

impl Service<'_> {
    fn get(&self, path: &str) -> Result<Value, String> {
        let answer = self.ask(Method::GET, path, String::new())?;
        serde_json::from_str(&answer)
            .map_err(|_| "its controller does not speak Redfish; check its URL".into())
    }

    fn ask(&self, method: Method, path: &str, body: String) -> Result<String, String> {
        if !path.starts_with('/') {
            return Err("its controller links to another host".into());
        }
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        let headers = [
            (header::ACCEPT, Some("application/json")),
            (header::CONTENT_TYPE, (!body.is_empty()).then_some("application/json")),
            (header::AUTHORIZATION, self.authorization.as_deref()),
        ];
        for (name, value) in headers.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            request = request.header(name, value);
        }
        match http::send(Peer::Controller { is_verified: self.is_verified }, request.body(body)) {
            Ok((status, body)) if status.is_success() => Ok(body),
            Ok((StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _)) => {
                Err("its controller refuses the user or the password".into())
            }
            Ok((status, body)) => {
                let error = &serde_json::from_str::<Value>(&body).unwrap_or_default()["error"];
                let said =
                    error["@Message.ExtendedInfo"][0]["Message"].as_str().or(error["message"].as_str());
                let said = said.filter(|it| self.password.is_empty() || !it.contains(self.password));
                Err(format!(
                    "its controller answers {status}{}",
                    said.map(|it| format!(": {}", quote(it))).unwrap_or_default()
                ))
            }
            Err(silence) if silence.words.contains("certificate") => {
                Err(format!("its controller {}; --bmc-insecure accepts any certificate", silence.words))
            }
            Err(silence) => Err(format!("its controller {}", silence.words)),
        }
    }
}
