//! Where the bucket is, and the keys to it. Nothing is taken from the environment or from a metadata service.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rusty_s3::{Credentials, UrlStyle};
use serde::{Deserialize, Deserializer};

const KEYS_FILE_BYTES: u64 = 64 << 10;
/// S3 takes keys of 1024 bytes, and ours need some of them.
const PREFIX_BYTES: usize = 512;

/// The `[s3]` table of the settings, or one of `[[s3_inputs]]`.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BucketSettings {
    endpoint: String,
    pub(super) bucket: String,
    #[serde(default = "usual_region")]
    region: String,
    #[serde(default)]
    prefix: String,
    /// The bucket's name goes in the path, and not in the host name.
    #[serde(default = "yes")]
    path_style: bool,
    access_key: Option<Secret>,
    secret_key: Option<Secret>,
    keys_file: Option<PathBuf>,
    /// Only for `[[s3_inputs]]`: who may read it. Everyone, if it is not given.
    pub(super) users: Option<Vec<String>>,
}

/// What services without regions expect in a signature.
fn usual_region() -> String {
    "us-east-1".into()
}

fn yes() -> bool {
    true
}

#[derive(Clone, PartialEq)]
struct Secret(String);

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The usual complaint would quote the value.
        String::deserialize(deserializer)
            .map(Self)
            .map_err(|_| serde::de::Error::custom("write the key in quotes"))
    }
}

impl fmt::Debug for BucketSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BucketSettings").field("bucket", &self.bucket).finish_non_exhaustive()
    }
}

impl BucketSettings {
    pub(super) fn address(&self) -> Result<rusty_s3::Bucket, String> {
        let malformed =
            || "`endpoint` is not an address; write \"https://HOST\" or \"http://HOST:PORT\"".to_owned();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        for (name, value) in [("bucket", &self.bucket), ("region", &self.region)] {
            if value.trim_matches('.').is_empty() || !value.bytes().all(is_plain) {
                return Err(format!(
                    "`{name}` must be a name of letters, digits, dots and dashes, not {value:?}"
                ));
            }
        }
        let style = if self.path_style { UrlStyle::Path } else { UrlStyle::VirtualHost };
        let endpoint = self.endpoint.trim().parse().map_err(|_| malformed())?;
        match rusty_s3::Bucket::new(endpoint, style, self.bucket.clone(), self.region.clone()) {
            Err(rusty_s3::BucketError::ParseError(_)) => {
                Err("the bucket's name cannot go in front of this endpoint; set `path_style = true`".into())
            }
            made => made.map_err(|_| malformed()),
        }
    }

    /// Empty, or with a slash at its end.
    pub(super) fn prefix(&self) -> Result<String, String> {
        let prefix = self.prefix.trim_matches('/');
        if prefix.is_empty() {
            return Ok(String::new());
        }
        let is_odd = |part: &str| matches!(part, "" | "." | "..") || part.contains(char::is_control);
        if prefix.len() > PREFIX_BYTES || prefix.split('/').any(is_odd) {
            return Err(format!(
                "`prefix` must be a path such as \"dandori/main\", of {PREFIX_BYTES} bytes at most"
            ));
        }
        Ok(format!("{prefix}/"))
    }

    pub(super) fn has_keys(&self) -> bool {
        self.access_key.is_some() || self.secret_key.is_some() || self.keys_file.is_some()
    }

    pub(super) fn credentials(&self) -> Result<Credentials, String> {
        match (&self.access_key, &self.secret_key, &self.keys_file) {
            (Some(access), Some(secret), None) => Ok(Credentials::new(access.0.trim(), secret.0.trim())),
            (None, None, Some(path)) => {
                read_keys(path).map_err(|problem| format!("`keys_file` {}: {problem}", path.display()))
            }
            _ => {
                Err("give either both `access_key` and `secret_key`, or a `keys_file` that holds them".into())
            }
        }
    }
}

/// Of AWS, or of a service that signs as it does.
pub fn read_keys(path: &Path) -> Result<Credentials, String> {
    if path.is_relative() {
        return Err("give its whole path, from /".into());
    }
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(KEYS_FILE_BYTES).read_to_string(&mut text));
    read.map_err(|error| error.to_string())?;
    parse_keys(&text)
}

/// Reads one profile of an AWS credentials file, or a file of variables. Other settings in it are passed over.
fn parse_keys(text: &str) -> Result<Credentials, String> {
    let (mut access, mut secret, mut token) = (None, None, None);
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let Some((name, value)) = line.split_once('=') else { continue };
        let slot = match name.trim().trim_start_matches("export ").to_ascii_lowercase().as_str() {
            "access_key" | "aws_access_key_id" => &mut access,
            "secret_key" | "aws_secret_access_key" => &mut secret,
            "session_token" | "aws_session_token" => &mut token,
            _ => continue,
        };
        if slot.replace(value.trim().trim_matches(['"', '\''])).is_some() {
            return Err(format!(
                "line {number} gives a key for the second time; keep one profile in the file"
            ));
        }
    }
    match (access, secret, token) {
        (Some(access), Some(secret), None) => Ok(Credentials::new(access, secret)),
        (Some(access), Some(secret), Some(token)) => Ok(Credentials::new_with_token(access, secret, token)),
        _ => Err("it needs the lines `aws_access_key_id = ...` and `aws_secret_access_key = ...`".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_read_the_same_however_the_file_was_saved() {
        for seed in 0..=u8::MAX {
            let mut dice = blake3::hash(&[seed]).as_bytes().map(usize::from).into_iter();
            let mut pick = |options: &[&'static str]| options[dice.next().unwrap() % options.len()];
            let secret: String = (0..20).map(|_| pick(&["a", "Z", "0", "+", "/", "="])).collect();

            let (start, end) = (pick(&["", "\u{feff}", "[default]\n", "# a = b\n"]), pick(&["\n", "\r\n"]));
            let (quote, equals) = (pick(&["", "\"", "'"]), pick(&["=", " = "]));
            let name = pick(&["secret_key", "aws_secret_access_key", "export AWS_SECRET_ACCESS_KEY"]);
            let text = format!("{start}access_key = me{end}{name}{equals}{quote}{secret}{quote}{end}");
            assert_eq!(parse_keys(&text).unwrap(), Credentials::new("me", &secret));
            assert!(!parse_keys(&format!("{text}\n{text}")).unwrap_err().contains(&secret));
        }
    }
}
