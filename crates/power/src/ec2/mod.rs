//! EC2's Query API, version 2016-11-15. Keys come from the pool's file alone, never from the environment or from a
//! metadata service.

mod answer;
mod sign;

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use dandori_model::power::Ec2;
use ureq::http::{Request, Uri, header};

use crate::http::{self, Peer};
use crate::{Creation, Listed, Provider, Start};

const POOL_TAG: &str = "dandori:pool";
const INSTANCE_TAG: &str = "dandori:instance";
/// EC2 takes from 5 to 1000.
const PAGE: &str = "200";
const PAGES: usize = 500;
/// The errors of the server's own side after which nothing was done.
const HARMLESS: [&str; 3] = ["RequestLimitExceeded", "Insufficient", "Unavailable"];

#[derive(Default)]
struct Form(Vec<(String, String)>);

impl Form {
    fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.push((name.into(), value.into()));
        self
    }
}

struct Failure {
    code: Option<String>,
    words: String,
    may_be_done: bool,
}

fn undone(words: String) -> Failure {
    Failure { code: None, words, may_be_done: false }
}

fn garbled() -> String {
    "the answer is not EC2's; check --endpoint".into()
}

fn call(ec2: &Ec2, action: &str, form: Form) -> Result<String, Failure> {
    let (region, path) =
        (ec2.region.as_deref().unwrap_or_default(), ec2.keys_file.as_deref().unwrap_or_default());
    let keys = dandori_store::read_keys(Path::new(path))
        .map_err(|why| undone(format!("the keys cannot be read from {path}: {why}")))?;
    let usual =
        format!("https://ec2.{region}.amazonaws.com{}/", if region.starts_with("cn-") { ".cn" } else { "" });
    let uri: Uri =
        ec2.endpoint.as_ref().unwrap_or(&usual).parse().map_err(|_| undone("--endpoint is no URL".into()))?;
    let body = serde_html_form::to_string(form.with("Action", action).with("Version", "2016-11-15").0);
    let body = body.map_err(|error| undone(error.to_string()))?;
    let host = uri.authority().map_or("", |it| it.as_str());
    let headers = sign::Post { region, service: "ec2", host, path: uri.path(), body: &body }
        .sign(&keys, jiff::Timestamp::now());
    let request =
        Request::post(&uri).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded; charset=utf-8");
    let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    let (status, xml) = http::send(Peer::Cloud, request.body(body)).map_err(|silence| Failure {
        may_be_done: silence.may_have_arrived,
        ..undone(format!("EC2 {}", silence.words))
    })?;
    if status.is_success() {
        return Ok(xml);
    }
    let Some((code, message)) = answer::error(&xml) else {
        return Err(Failure {
            may_be_done: status.is_server_error(),
            ..undone(format!("EC2 answers {status}"))
        });
    };
    // These messages may repeat the request, with its token.
    let words = match &*code {
        "AuthFailure" | "SignatureDoesNotMatch" | "InvalidClientTokenId" | "IncompleteSignature" => {
            format!("EC2 refuses the keys in {path} ({code})")
        }
        _ => format!("EC2 says {code}: {}", message.replace(keys.key(), crate::LEFT_OUT)),
    };
    let may_be_done = status.is_server_error() && !HARMLESS.iter().any(|it| code.starts_with(it));
    Err(Failure { code: Some(code), words, may_be_done })
}

pub fn create(provider: Provider, tag: &str, start: &Start) -> Creation {
    let (pool, ec2) = (provider.pool, &provider.pool.ec2);
    let mut form = Form::default()
        .with("MinCount", "1")
        .with("MaxCount", "1")
        .with("ClientToken", format!("{}-{tag}", provider.mark()))
        .with("InstanceInitiatedShutdownBehavior", "terminate")
        .with("UserData", BASE64_STANDARD.encode(start.script(pool)))
        .with("TagSpecification.1.ResourceType", "instance");
    for (number, (key, value)) in
        (1..).zip([(POOL_TAG, &*provider.mark()), (INSTANCE_TAG, tag), ("Name", &start.node)])
    {
        form = form.with(format!("TagSpecification.1.Tag.{number}.Key"), key);
        form = form.with(format!("TagSpecification.1.Tag.{number}.Value"), value);
    }
    let is_id = ec2.launch_template.as_ref().is_some_and(|it| it.starts_with("lt-"));
    let given = [
        ("ImageId", ec2.image.as_deref()),
        ("InstanceType", ec2.instance_type.as_deref()),
        (
            if is_id { "LaunchTemplate.LaunchTemplateId" } else { "LaunchTemplate.LaunchTemplateName" },
            ec2.launch_template.as_deref(),
        ),
        ("SubnetId", ec2.subnet.as_deref()),
        ("KeyName", ec2.key_pair.as_deref()),
        ("InstanceMarketOptions.MarketType", pool.spot.then_some("spot")),
        ("InstanceMarketOptions.SpotOptions.SpotInstanceType", pool.spot.then_some("one-time")),
    ];
    form.0.extend(given.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))));
    form.0.extend(
        (1..)
            .zip(&ec2.security_groups)
            .map(|(number, group)| (format!("SecurityGroupId.{number}"), group.clone())),
    );
    match call(ec2, "RunInstances", form) {
        Ok(xml) => {
            answer::made(&xml).map_or_else(|| Creation::Unknown(garbled()), |id| Creation::Made(Some(id)))
        }
        Err(failure) if failure.may_be_done => Creation::Unknown(failure.words),
        Err(failure) => Creation::Refused(failure.words),
    }
}

/// One that is too new to be found is found by a later listing, as a stray.
pub fn destroy(provider: Provider, tag: &str, id: Option<&str>) -> Result<(), String> {
    let Some(id) = id else {
        let found = list(provider)?.into_iter().filter(|it| it.tag == tag && !it.is_destroyed);
        return found.filter_map(|it| it.id).try_for_each(|id| destroy(provider, tag, Some(&id)));
    };
    match call(&provider.pool.ec2, "TerminateInstances", Form::default().with("InstanceId.1", id)) {
        Ok(xml) => answer::is_termination(&xml).then_some(()).ok_or_else(garbled),
        Err(failure) if failure.code.as_deref() == Some("InvalidInstanceID.NotFound") => Ok(()),
        Err(failure) => Err(failure.words),
    }
}

/// A page may be empty although more follow.
pub fn list(provider: Provider) -> Result<Vec<Listed>, String> {
    let (mark, mut all, mut next) = (provider.mark(), Vec::new(), None);
    for _ in 0..PAGES {
        let form =
            Form::default().with("Filter.1.Name", format!("tag:{POOL_TAG}")).with("Filter.1.Value.1", &mark);
        let form = next
            .into_iter()
            .fold(form.with("MaxResults", PAGE), |form, token: String| form.with("NextToken", token));
        let xml = call(&provider.pool.ec2, "DescribeInstances", form).map_err(|failure| failure.words)?;
        let listed;
        (listed, next) = answer::page(&xml, (POOL_TAG, &mark)).ok_or_else(garbled)?;
        all.extend(listed);
        if next.is_none() {
            // One that is on two pages must not be taken for a double.
            all.sort_by(|a, b| a.id.cmp(&b.id));
            all.dedup_by(|a, b| a.id == b.id);
            return Ok(all);
        }
    }
    Err(format!("EC2's listing has more than {PAGES} pages"))
}
