//! Reading environment.yml.

use std::str::Chars;

use dandori_model::Invalid;
use dandori_model::packages::Wish;
use yaml_rust2::parser::{Event, Parser};

const FILE_BYTES: usize = 1 << 20;
/// The format itself needs four levels.
const DEPTH: usize = 16;

/// Scalars stay as they were written, so that 3.10 is not 3.1. Aliases are never expanded.
enum Value {
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    Alias,
}

struct Node {
    line: usize,
    value: Value,
}

pub fn read_environment(file: &[u8]) -> Result<Wish, Invalid> {
    if file.len() > FILE_BYTES {
        return Err(Invalid("an environment file is at most 1 MiB".into()));
    }
    // A byte order mark overrides UTF-8; PowerShell redirects `conda env export` as UTF-16.
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    if text.contains('\0') {
        return Err(Invalid("the environment file is not text; save it as UTF-8".into()));
    }
    let mut parser = Parser::new_from_str(&text);
    let Some(Node { value: Value::Map(sections), .. }) = read_node(&mut parser, 0)? else {
        return Err(Invalid("an environment file lists its packages under `dependencies:`".into()));
    };
    while let Some(more) = read_node(&mut parser, 0)? {
        if !more.is_empty() {
            return Err(more.refusal("a second YAML document begins; keep one environment in a file"));
        }
    }
    let mut wish = Wish::default();
    for (key, section) in &sections {
        let name = key.text().to_lowercase();
        let list = match name.as_str() {
            "dependencies" => &mut wish.specs,
            "channels" => &mut wish.channels,
            _ if section.is_empty() => continue,
            "variables" => {
                return Err(key.refusal("`variables:` is not supported; remove it and set them in the job"));
            }
            "pip" => return Err(key.refusal(PIP)),
            _ if name.starts_with("chan") || name.starts_with("dep") => {
                return Err(key.refusal(&format!("{name:.40?} is unknown; write channels or dependencies")));
            }
            _ => continue,
        };
        if !list.is_empty() {
            return Err(key.refusal(&format!("`{name}:` appears twice; join the two lists")));
        }
        *list = items(section)?;
    }
    wish.channels.retain(|channel| channel != "nodefaults");
    if wish.specs.is_empty() {
        return Err(Invalid("the environment file lists no package under `dependencies:`".into()));
    }
    wish.check().map(|()| wish)
}

const PIP: &str = "a `pip:` section is not supported, because only conda packages are locked and sent to \
    nodes; list their conda packages instead, or install them in the job, in a \
    `python -m venv --system-site-packages`";
const ALIAS: &str = "YAML aliases are not supported; write the value out";

fn items(section: &Node) -> Result<Vec<String>, Invalid> {
    let nodes = match &section.value {
        Value::List(nodes) => nodes,
        Value::Alias => return Err(section.refusal(ALIAS)),
        _ if section.is_empty() => return Ok(Vec::new()),
        _ => return Err(section.refusal("a list belongs here; begin each line with a dash and a space")),
    };
    let mut items = Vec::new();
    for node in nodes.iter().filter(|node| !node.is_empty()) {
        match &node.value {
            Value::Text(text) => items.push(text.split_whitespace().collect::<Vec<_>>().join(" ")),
            Value::Map(pairs) if pairs.iter().all(|(key, _)| key.text() == "pip") => {
                if pairs.iter().any(|(_, packages)| !packages.is_empty()) {
                    return Err(node.refusal(PIP));
                }
            }
            Value::Alias => return Err(node.refusal(ALIAS)),
            _ => return Err(node.refusal("one name belongs here, as in `- python=3.12`")),
        }
    }
    Ok(items)
}

/// `None` at the end of a list, a map or the file.
fn read_node(parser: &mut Parser<Chars<'_>>, depth: usize) -> Result<Option<Node>, Invalid> {
    if depth > DEPTH {
        return Err(Invalid(format!("an environment file is nested at most {DEPTH} deep")));
    }
    loop {
        let (event, mark) = parser.next_token().map_err(|error| {
            Invalid(format!("line {}: this is not YAML: {}", error.marker().line(), error.info()))
        })?;
        let value = match event {
            Event::Scalar(text, ..) => Value::Text(text),
            Event::Alias(_) => Value::Alias,
            Event::SequenceStart(..) => Value::List(read_children(parser, depth)?),
            Event::MappingStart(..) => {
                let mut nodes = read_children(parser, depth)?.into_iter();
                Value::Map(std::iter::from_fn(|| nodes.next().zip(nodes.next())).collect())
            }
            Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
            _ => continue,
        };
        return Ok(Some(Node { line: mark.line(), value }));
    }
}

fn read_children(parser: &mut Parser<Chars<'_>>, depth: usize) -> Result<Vec<Node>, Invalid> {
    std::iter::from_fn(|| read_node(parser, depth + 1).transpose()).collect()
}

impl Node {
    fn text(&self) -> &str {
        if let Value::Text(text) = &self.value { text.trim() } else { "" }
    }

    fn is_empty(&self) -> bool {
        match &self.value {
            Value::Text(_) => matches!(self.text(), "" | "~" | "null"),
            Value::List(nodes) => nodes.is_empty(),
            Value::Map(pairs) => pairs.is_empty(),
            Value::Alias => false,
        }
    }

    fn refusal(&self, cause: &str) -> Invalid {
        Invalid(format!("line {}: {cause}", self.line))
    }
}
