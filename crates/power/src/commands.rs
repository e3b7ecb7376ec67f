//! A provider that the site's own commands stand for.

use std::io::Write;
use std::process::Command;

use dandori_model::{Span, limits};

use crate::program::{self, Failure};
use crate::{Creation, Listed, Provider, Start};

const PATIENCE: Span = Span::seconds(600);
const PATIENCE_WITH_A_LIST: Span = Span::seconds(60);
/// By which a create command says that it has made nothing: `EX_TEMPFAIL`.
const NOTHING_MADE: i32 = 75;

fn command(provider: Provider, text: Option<&String>, tag: Option<&str>) -> Command {
    let mut command = program::shell(text.map_or("false", String::as_str));
    command.env("DANDORI_POOL", &provider.pool.name);
    command.envs(tag.map(|tag| ("DANDORI_INSTANCE", format!("{}-{tag}", provider.mark()))));
    command
}

pub fn create(provider: Provider, tag: &str, start: &Start) -> Creation {
    let script = tempfile::NamedTempFile::new()
        .and_then(|mut file| file.write_all(start.script(provider.pool).as_bytes()).map(|()| file));
    let script = match script {
        Ok(script) => script,
        Err(error) => return Creation::Refused(format!("its start script cannot be written: {error}")),
    };
    let mut command = command(provider, provider.pool.create_command.as_ref(), Some(tag));
    command.env("DANDORI_NODE", &start.node).env("DANDORI_JOIN", start.join.to_string());
    let is_id = |line: &&str| line.len() <= limits::NAME_BYTES && line.chars().all(|c| c.is_ascii_graphic());
    match program::run(command.env("DANDORI_START_SCRIPT", script.path()), PATIENCE) {
        Ok(output) => Creation::Made(program::last_line(&output).filter(is_id).map(Into::into)),
        Err(Failure { words, status: Some(NOTHING_MADE) }) => {
            Creation::Refused(format!("its create command {words}"))
        }
        Err(Failure { words, .. }) => Creation::Failed(format!("its create command {words}")),
    }
}

pub fn destroy(provider: Provider, tag: &str, id: Option<&str>) -> Result<(), String> {
    let mut command = command(provider, provider.pool.destroy_command.as_ref(), Some(tag));
    let outcome = program::run(command.env("DANDORI_INSTANCE_ID", id.unwrap_or_default()), PATIENCE);
    outcome.map(drop).map_err(|failure| format!("its destroy command {}", failure.words))
}

pub fn list(provider: Provider) -> Result<Vec<Listed>, String> {
    let outcome =
        program::run(&mut command(provider, provider.pool.list_command.as_ref(), None), PATIENCE_WITH_A_LIST);
    Ok(named(&outcome.map_err(|failure| format!("its list command {}", failure.words))?, &provider.mark()))
}

/// Our names, wherever they stand in a table or in JSON.
fn named(output: &str, mark: &str) -> Vec<Listed> {
    let words = output.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let tags = words.filter_map(|word| word.strip_prefix(mark)?.strip_prefix('-'));
    let tags = tags.filter(|tag| !tag.is_empty() && tag.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let listed = |tag: &str| Listed { tag: tag.into(), id: None, fate: None, is_destroyed: false };
    std::collections::BTreeSet::from_iter(tags).into_iter().map(listed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_pools_names_are_found_however_the_list_is_laid_out() {
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let tags = std::collections::BTreeSet::from_iter(
                (0..dice.u8(..5)).map(|_| format!("{:x}", dice.u64(..))),
            );
            let mut output = String::from(["", "\u{feff}", "NAME  ZONE\n"][dice.usize(..3)]);
            for tag in &tags {
                let (before, after) =
                    [("", "\n"), ("", "\r\n\r\n"), ("7 | ", " | up\n"), ("{\"name\":\"", "\"},")]
                        [dice.usize(..4)];
                output += &format!(
                    "{before}dandori-aa-{tag}{after} dandori-ab-{tag} dandori-aa-{tag}-disk web-1\n"
                );
            }
            assert!(named(&output, "dandori-aa").iter().map(|it| &it.tag).eq(&tags), "{output}");
        }
    }
}
