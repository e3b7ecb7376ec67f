//! AWS's Signature Version 4, for a POST with no query.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ring::{digest, hmac};
use rusty_s3::Credentials;

pub struct Post<'a> {
    pub region: &'a str,
    pub service: &'a str,
    /// With its port, if the URL has one.
    pub host: &'a str,
    pub path: &'a str,
    pub body: &'a str,
}

fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn hash(text: &str) -> String {
    hex(digest::digest(&digest::SHA256, text.as_bytes()))
}

impl Post<'_> {
    /// The headers to send.
    pub fn sign(&self, keys: &Credentials, now: Timestamp) -> BTreeMap<&'static str, String> {
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let mut headers = BTreeMap::from([("host", self.host.to_owned()), ("x-amz-date", time.clone())]);
        headers.extend(keys.token().map(|token| ("x-amz-security-token", token.to_owned())));
        let names = Vec::from_iter(headers.keys().copied()).join(";");
        let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let request = format!("POST\n{}\n\n{lines}\n{names}\n{}", self.path, hash(self.body));

        let scope = [&time[..8], self.region, self.service, "aws4_request"];
        let signed = format!("AWS4-HMAC-SHA256\n{time}\n{}\n{}", scope.join("/"), hash(&request));
        let mac = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let signature =
            hex(scope.into_iter().chain([&*signed]).fold(format!("AWS4{}", keys.secret()).into_bytes(), mac));
        let credential = format!("{}/{}", keys.key(), scope.join("/"));
        headers.insert(
            "authorization",
            format!("AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, Signature={signature}"),
        );
        headers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `post-vanilla`, of the test suite that AWS publishes.
    #[test]
    fn a_signature_is_that_of_awss_own_example() {
        let keys = Credentials::new("AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY");
        let post = Post {
            region: "us-east-1",
            service: "service",
            host: "example.amazonaws.com",
            path: "/",
            body: "",
        };
        assert_eq!(
            post.sign(&keys, "2015-08-30T12:36:00Z".parse().unwrap())["authorization"],
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, SignedHeaders=host;x-amz-date, \
             Signature=5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b"
        );
    }
}
