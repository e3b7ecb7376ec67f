//! Keeping a request within its channels. A spec could otherwise name any channel, URL or local file.

use crate::package::is_archive;

const KEYS: [&str; 3] = ["version", "build", "build_number"];

/// Only forms that are known to be harmless pass.
pub fn check(spec: &str, channels: &[String], platform: &str) -> Result<(), String> {
    let rest = match spec.split_once("::") {
        Some((named, rest)) => {
            let bare = named.rsplit_once('/').filter(|(_, last)| [platform, "noarch"].contains(last));
            let bare = bare.map_or(named, |(channel, _)| channel);
            if !channels.iter().any(|channel| channel.trim_end_matches('/') == bare) {
                return Err(format!(
                    "{spec:.80?} names a channel that is not among the request's ({}); add it to them",
                    channels.join(", ")
                ));
            }
            rest
        }
        None => spec,
    };
    let (head, options) = rest.split_once('[').unwrap_or((rest, "]"));
    let is_sound = head.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && is_plain(head)
        && options.strip_suffix(']').is_some_and(are_harmless);
    if is_sound {
        return Ok(());
    }
    Err(format!(
        "{spec:.80?} is not a package of the channels; write NAME, NAME>=VERSION or NAME=VERSION=BUILD, with no \
         URL, file or parentheses, and nothing in brackets but {}",
        KEYS.join(", ")
    ))
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.*+<>=!~|, ".contains(c))
        && !text.to_lowercase().split([' ', ',', '=']).any(is_archive)
}

/// A comma parts two options or two bounds of a version, and a bound has no word before its `=`.
fn are_harmless(options: &str) -> bool {
    let options = options.replace(['\'', '"'], "");
    let is_harmless = |part: &str| {
        let value = part.split_once('=').filter(|(key, _)| KEYS.contains(&key.trim()));
        let value = value.map_or(part, |(_, value)| value);
        value.rsplit_once('=').is_none_or(|(before, _)| !before.contains(|c: char| c.is_ascii_alphabetic()))
    };
    is_plain(&options) && options.split(',').all(is_harmless)
}
