//! An S3 bucket that holds the server's files. Every call waits for the network.

mod service;
mod settings;
mod source;
mod upload;

use std::fmt;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rusty_s3::S3Action;
use rusty_s3::actions::{DeleteObjectsResponse, ListObjectsV2, ObjectIdentifier};

use self::service::{Fault, Service, accept, garbled, header, refusal, text};
pub use self::settings::{BucketSettings, read_keys};
pub use self::source::{FoundObject, InputBucket, ReadFault};
use crate::{Error, Result};

const SIGNED_FOR: Duration = Duration::from_secs(900);
/// S3 deletes no more in one request.
const DELETES: usize = 1000;

/// Keys are relative to the prefix of the settings. Clones share their connections.
#[derive(Clone)]
pub struct Bucket(Arc<Inner>);

struct Inner {
    address: rusty_s3::Bucket,
    prefix: String,
    credentials: rusty_s3::Credentials,
    service: Service,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub key: String,
    pub length: u64,
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the bucket {}{}", self.0.address.base_url(), self.0.prefix)
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Bucket {
    /// Also tries out everything that will be asked of the bucket.
    pub fn open(settings: &BucketSettings) -> Result<Self> {
        let wrong = |detail| Error::Unusable { path: "the [s3] settings".into(), detail };
        if settings.users.is_some() {
            return Err(wrong("`users` belongs under [[s3_inputs]]".into()));
        }
        let address = settings.address().map_err(wrong)?;
        let (prefix, credentials) =
            (settings.prefix().map_err(wrong)?, settings.credentials().map_err(wrong)?);
        let service = Service::new(address.base_url().as_str());
        let bucket = Self(Arc::new(Inner { address, prefix, credentials, service }));
        bucket.try_out()?;
        Ok(bucket)
    }

    fn try_out(&self) -> Result<()> {
        let moment = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let key = format!("trial-{}-{moment}", std::process::id());
        // First, since some services make a bucket of any name that is written to.
        self.page(&key, None)?;
        self.put(&key, b"a trial")?;
        let mut rest = Vec::new();
        let works = self.read_part(&key, 2, 5, &mut rest)? && rest == b"trial" && self.list(&key)?.len() == 1;
        self.delete_all(&[key])?;
        if works { Ok(()) } else { Err(self.error("it does not show at once what was written to it".into())) }
    }

    /// From `offset` to the end, or `None` if there is no such object. A broken connection is taken up again.
    pub fn read(&self, key: &str, offset: u64) -> Result<Option<ObjectReader>> {
        let body = self.find(|http| self.get(http, key, offset, None))?;
        Ok(body.map(|body| ObjectReader { bucket: self.clone(), key: key.into(), offset, body }))
    }

    /// Adds up to `most` bytes from `offset` on to `into`. Says whether there is such an object.
    pub fn read_part(&self, key: &str, offset: u64, most: u64, into: &mut Vec<u8>) -> Result<bool> {
        let before = into.len();
        let found = self.find(|http| {
            into.truncate(before);
            let mut body = self.get(http, key, offset, Some(offset + most.max(1) - 1))?;
            body.by_ref().take(most).read_to_end(into)?;
            // Seeing the end frees the connection for the next request.
            Ok(body.read(&mut [0])?)
        });
        Ok(found?.is_some())
    }

    fn get(
        &self,
        http: &ureq::Agent,
        key: &str,
        first: u64,
        last: Option<u64>,
    ) -> std::result::Result<Box<dyn Read + Send>, Fault> {
        let address = self.0.address.get_object(Some(&self.0.credentials), &self.key(key)).sign(SIGNED_FOR);
        let mut request = http.get(address.as_str());
        if first > 0 || last.is_some() {
            let last = last.map(|last| last.to_string()).unwrap_or_default();
            request = request.header("range", format!("bytes={first}-{last}"));
        }
        match accept(request.call()) {
            Err(Fault::PastTheEnd) => Ok(Box::new(io::empty())),
            Ok(response) if first > 0 && !response.headers().contains_key("content-range") => {
                Err(Fault::Lasting("it cannot send a part of an object".into()))
            }
            response => Ok(Box::new(response?.into_body().into_reader())),
        }
    }

    pub fn length(&self, key: &str) -> Result<Option<u64>> {
        let address = self.0.address.head_object(Some(&self.0.credentials), &self.key(key)).sign(SIGNED_FOR);
        self.find(|http| {
            header(&accept(http.head(address.as_str()).call())?, "content-length")?
                .parse()
                .map_err(|_| garbled())
        })
    }

    /// It need not exist.
    pub fn delete(&self, key: &str) -> Result<()> {
        let address =
            self.0.address.delete_object(Some(&self.0.credentials), &self.key(key)).sign(SIGNED_FOR);
        self.find(|http| accept(http.delete(address.as_str()).call())).map(drop)
    }

    /// One request for each thousand.
    pub fn delete_all(&self, keys: &[String]) -> Result<()> {
        keys.chunks(DELETES).try_for_each(|keys| {
            let objects: Vec<_> = keys.iter().map(|key| ObjectIdentifier::new(self.key(key))).collect();
            self.ask(|http| {
                let mut action = self.0.address.delete_objects(Some(&self.0.credentials), objects.iter());
                action.set_quiet(true);
                let (address, (body, digest)) = (action.sign(SIGNED_FOR), action.body_with_md5());
                let answer =
                    text(accept(http.post(address.as_str()).header("content-md5", digest).send(body))?)?;
                // Services differ in how they spell an answer with nothing in it.
                let errors = DeleteObjectsResponse::parse(&answer).map(|answer| answer.errors);
                match errors
                    .map_or(answer.contains("<Error"), |all| all.iter().any(|one| one.code != "NoSuchKey"))
                {
                    true => Err(refusal(403, &answer)),
                    false => Ok(()),
                }
            })
        })
    }

    /// All whose keys begin with `prefix`, in the order of their keys.
    pub fn list(&self, prefix: &str) -> Result<Vec<Object>> {
        self.walk(prefix).collect()
    }

    /// As [`Self::list`], with only a page in memory.
    pub fn walk(&self, prefix: &str) -> impl Iterator<Item = Result<Object>> + use<> {
        let (bucket, prefix) = (self.clone(), prefix.to_owned());
        let (mut page, mut next) = (Vec::new().into_iter(), Some(None));
        std::iter::from_fn(move || {
            loop {
                if let Some(object) = page.next() {
                    return Some(Ok(object));
                }
                let token: Option<String> = next.take()?;
                match bucket.page(&prefix, token.map(|token| ("continuation-token", token))) {
                    Ok((objects, token)) => (page, next) = (objects.into_iter(), token.map(Some)),
                    Err(error) => return Some(Err(error)),
                }
            }
        })
    }

    /// A page of those whose keys come after `after`, and whether there are more.
    pub(crate) fn list_after(&self, prefix: &str, after: &str) -> Result<(Vec<Object>, bool)> {
        let (objects, next) = self.page(prefix, Some(("start-after", self.key(after))))?;
        Ok((objects, next.is_some()))
    }

    /// Also returns the token for the next page.
    fn page(&self, prefix: &str, from: Option<(&str, String)>) -> Result<(Vec<Object>, Option<String>)> {
        let mut action = self.0.address.list_objects_v2(Some(&self.0.credentials));
        action.with_prefix(self.key(prefix));
        if let Some((name, value)) = from {
            action.query_mut().insert(name, value);
        }
        let listed = self.ask(|http| {
            let answer = text(accept(http.get(action.sign(SIGNED_FOR).as_str()).call())?)?;
            ListObjectsV2::parse_response(&answer).map_err(|_| garbled())
        })?;
        let objects =
            listed.contents.iter().filter(|object| !object.key.ends_with('/')).filter_map(|object| {
                let key = object.key.strip_prefix(&self.0.prefix)?.to_owned();
                Some(Object { key, length: object.size.unwrap_or(0) })
            });
        Ok((objects.collect(), listed.next_continuation_token))
    }

    fn key(&self, key: &str) -> String {
        format!("{}{key}", self.0.prefix)
    }

    fn ask<T>(&self, request: impl FnMut(&ureq::Agent) -> std::result::Result<T, Fault>) -> Result<T> {
        self.0.service.persist(request).map_err(|fault| self.error(fault.into_words()))
    }

    fn find<T>(
        &self,
        request: impl FnMut(&ureq::Agent) -> std::result::Result<T, Fault>,
    ) -> Result<Option<T>> {
        match self.0.service.persist(request) {
            Err(Fault::NoSuchKey) => Ok(None),
            outcome => outcome.map(Some).map_err(|fault| self.error(fault.into_words())),
        }
    }

    pub(crate) fn error(&self, detail: String) -> Error {
        Error::Unusable { path: self.to_string().into(), detail }
    }
}

pub struct ObjectReader {
    bucket: Bucket,
    key: String,
    offset: u64,
    body: Box<dyn Read + Send>,
}

impl Read for ObjectReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.body.read(into).or_else(|_| {
            let resumed = self.bucket.ask(|http| {
                let mut body = self.bucket.get(http, &self.key, self.offset, None)?;
                Ok((body.read(into)?, body))
            });
            let (count, body) = resumed.map_err(io::Error::other)?;
            self.body = body;
            io::Result::Ok(count)
        })?;
        self.offset += count as u64;
        Ok(count)
    }
}
