//! A bucket that the operator lets jobs read, as `--input s3://...`. Every call but the signing waits for the network.

use std::io::Read;
use std::ops::Range;
use std::time::Duration;

use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action};

use super::service::{Fault, Service, accept, garbled, header, text};
use super::{BucketSettings, SIGNED_FOR};
use crate::{Error, Result};

/// A node asks for another when this one has run out.
const LENT_FOR: Duration = Duration::from_secs(3600);

pub struct InputBucket {
    name: String,
    address: rusty_s3::Bucket,
    prefix: String,
    /// None for a public bucket.
    credentials: Option<Credentials>,
    users: Option<Vec<String>>,
    service: Service,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FoundObject {
    pub key: String,
    pub size: u64,
    /// With its quotes.
    pub etag: String,
}

pub enum ReadFault {
    /// It is not the version that was asked for, or is gone.
    Changed,
    Passing(String),
    Lasting(String),
}

impl From<Fault> for ReadFault {
    fn from(fault: Fault) -> Self {
        let words = |fault: Fault| {
            fault
                .into_words()
                .replace("[s3]", "[[s3_inputs]]")
                .replace(", write, list and delete", " and list")
        };
        match fault {
            Fault::NoSuchKey | Fault::PastTheEnd => Self::Changed,
            Fault::Passing(_) | Fault::Silent(_) => Self::Passing(words(fault)),
            Fault::Lasting(_) => Self::Lasting(words(fault)),
        }
    }
}

impl InputBucket {
    /// Contacts nothing, so a bucket that is away does not keep the server from starting.
    pub fn new(settings: &BucketSettings) -> Result<Self> {
        let wrong = |detail| Error::Unusable { path: "the [[s3_inputs]] settings".into(), detail };
        let address = settings.address().map_err(wrong)?;
        Ok(Self {
            name: settings.bucket.clone(),
            prefix: settings.prefix().map_err(wrong)?,
            credentials: settings.has_keys().then(|| settings.credentials()).transpose().map_err(wrong)?,
            users: settings.users.clone(),
            service: Service::new(address.base_url().as_str()),
            address,
        })
    }

    pub fn allows(&self, user: &str, bucket: &str, key: &str) -> bool {
        bucket == self.name
            && key.starts_with(&self.prefix)
            && self.users.as_ref().is_none_or(|users| users.iter().any(|it| it == user))
    }

    pub fn find(&self, key: &str) -> std::result::Result<Option<FoundObject>, ReadFault> {
        let address = self.address.head_object(self.credentials.as_ref(), key).sign(SIGNED_FOR);
        let found = self.service.persist(|http| {
            let answer = accept(http.head(address.as_str()).call())?;
            let size = header(&answer, "content-length")?.parse().map_err(|_| garbled())?;
            Ok(FoundObject { key: key.into(), size, etag: header(&answer, "etag")?.into() })
        });
        match found {
            Err(Fault::NoSuchKey) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// It stops with the page that takes it past `most`.
    pub fn list(&self, prefix: &str, most: usize) -> std::result::Result<Vec<FoundObject>, ReadFault> {
        let (mut found, mut next) = (Vec::new(), Some(None::<String>));
        while let Some(token) = next.filter(|_| found.len() <= most) {
            let mut action = self.address.list_objects_v2(self.credentials.as_ref());
            action.with_prefix(prefix);
            token.into_iter().for_each(|token| action.with_continuation_token(token));
            let page = self.service.persist(|http| {
                let answer = text(accept(http.get(action.sign(SIGNED_FOR).as_str()).call())?)?;
                ListObjectsV2::parse_response(&answer).map_err(|_| garbled())
            })?;
            let objects = page.contents.into_iter().filter(|object| !object.key.ends_with('/'));
            found.extend(objects.map(|it| FoundObject {
                key: it.key,
                size: it.size.unwrap_or(0),
                etag: it.etag.unwrap_or_default(),
            }));
            next = page.next_continuation_token.map(Some);
        }
        Ok(found)
    }

    /// Whoever has it can read this one object for a while.
    pub fn signed_url(&self, key: &str) -> String {
        self.address.get_object(self.credentials.as_ref(), key).sign(LENT_FOR).into()
    }

    /// The range is not empty.
    pub fn read(&self, key: &str, etag: &str, range: Range<u64>) -> std::result::Result<Vec<u8>, ReadFault> {
        let (address, length) = (self.signed_url(key), range.end - range.start);
        let read = self.service.persist(|http| {
            let request = http.get(&address).header("if-match", etag);
            let answer =
                request.header("range", format!("bytes={}-{}", range.start, range.end - 1)).call()?;
            if answer.status() == 412 {
                return Err(Fault::NoSuchKey);
            }
            let answer = accept(Ok(answer))?;
            if header(&answer, "etag").is_ok_and(|found| found != etag) {
                return Err(Fault::NoSuchKey);
            }
            if range.start > 0 && answer.status() != 206 {
                return Err(Fault::Lasting("it cannot send a part of an object".into()));
            }
            let mut bytes = Vec::new();
            answer.into_body().into_reader().take(length).read_to_end(&mut bytes)?;
            if bytes.len() as u64 == length { Ok(bytes) } else { Err(Fault::PastTheEnd) }
        });
        Ok(read?)
    }
}
