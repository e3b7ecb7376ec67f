//! One message, of one notice or a digest of many, in words and as JSON.

use std::collections::BTreeMap;

use dandori_model::notices::{Event, JobEnd, Notice};
use dandori_model::{State, counted};
use serde_json::{Value, json};

const LINES_IN_MAIL: usize = 200;
const LINES_IN_CHAT: usize = 15;
/// Of a reason, in words. The JSON has all of it.
const REASON_CHARACTERS: usize = 300;

pub struct Letter {
    pub notices: Vec<Notice>,
    /// Where the pages are, if that is known.
    pub site: Option<String>,
}

impl Letter {
    /// The same for the same notices.
    pub fn id(&self) -> String {
        let ids: String = self.notices.iter().map(|notice| &*notice.id).collect();
        format!("{:.32}", blake3::hash(ids.as_bytes()).to_hex())
    }

    pub fn subject(&self) -> String {
        if let [notice] = &self.notices[..] {
            return headline(&notice.event);
        }
        let mut counts: BTreeMap<_, u64> = BTreeMap::new();
        self.notices.iter().for_each(|notice| *counts.entry(kind(&notice.event)).or_default() += 1);
        let parts =
            counts.into_iter().map(|((_, noun, fate), count)| format!("{} {fate}", counted(count, noun)));
        parts.collect::<Vec<_>>().join(", ")
    }

    pub fn body(&self) -> String {
        self.words(LINES_IN_MAIL, |text| text) + "\n"
    }

    pub fn json(&self) -> Value {
        let with_url = |notice: &Notice| {
            let mut value = json!(notice);
            value["url"] = json!(self.link(&notice.event));
            value
        };
        let notices: Vec<_> = self.notices.iter().map(with_url).collect();
        json!({"text": self.words(LINES_IN_CHAT, inert), "notices": notices})
    }

    /// If not all fit, the worst news is kept.
    fn words(&self, most: usize, escape: fn(String) -> String) -> String {
        let mut events: Vec<_> = self.notices.iter().map(|notice| &notice.event).collect();
        let left_out = events.len().saturating_sub(most);
        if left_out > 0 {
            events.sort_by_key(|event| kind(event));
        }
        let line = |event: &&Event| {
            let words = escape(format!("{}.{}", headline(event), details(event)));
            self.link(event).map_or_else(|| words.clone(), |link| format!("{words} {link}"))
        };
        let title = (events.len() > 1).then(|| format!("{}.\n", self.subject()));
        let rest = (left_out > 0).then(|| format!("And {left_out} more."));
        title.into_iter().chain(events.iter().take(most).map(line)).chain(rest).collect::<Vec<_>>().join("\n")
    }

    fn link(&self, event: &Event) -> Option<String> {
        let site = self.site.as_ref()?;
        Some(match event {
            Event::JobEnded(end) => format!("{site}/jobs/{}", end.job),
            Event::NodeSetAside { node, .. } | Event::NodeBack { node } => format!("{site}/nodes/{node}"),
            Event::Test { .. } => format!("{site}/account"),
        })
    }
}

/// Its rank, with the worst first, what it is of, and what became of that.
fn kind(event: &Event) -> (u8, &'static str, &'static str) {
    match event {
        Event::NodeSetAside { .. } => (0, "node", "set aside"),
        Event::JobEnded(end) if end.state == State::Failed => (1, "job", "failed"),
        Event::NodeBack { .. } => (2, "node", "back"),
        Event::JobEnded(end) => (3, "job", end.state.as_str()),
        Event::Test { .. } => (4, "test", "sent"),
    }
}

fn headline(event: &Event) -> String {
    match event {
        Event::JobEnded(JobEnd { job, name, user, state, .. }) => {
            let name = name.as_deref().map(|name| format!(" ({})", one_line(name))).unwrap_or_default();
            format!(
                "Job {job}{name} of {user} {}{state}",
                if *state == State::Cancelled { "was " } else { "" }
            )
        }
        Event::NodeSetAside { node, cause, .. } => format!("Node {node} is {cause}, and takes no work"),
        Event::NodeBack { node } => format!("Node {node} is back"),
        Event::Test { user } => format!("A test of notices, for {user}"),
    }
}

fn details(event: &Event) -> String {
    let reason = match event {
        Event::JobEnded(JobEnd { state: State::Failed, verdict, .. }) => verdict.reason.as_deref(),
        Event::JobEnded(JobEnd { tasks, .. }) if tasks.total() > 1 => {
            return format!(" {} of {} tasks succeeded.", tasks.succeeded, tasks.total());
        }
        Event::NodeSetAside { reason, .. } => Some(reason.as_str()),
        _ => None,
    };
    reason.map(|reason| format!(" {}", one_line(reason))).unwrap_or_default()
}

fn one_line(text: &str) -> String {
    text.chars()
        .map(|letter| if letter.is_control() { ' ' } else { letter })
        .take(REASON_CHARACTERS)
        .collect()
}

/// Slack reads mentions and links between `<` and `>`. Mattermost also reads them after `@` and in `[text](url)`,
/// which a space of no width breaks.
fn inert(text: String) -> String {
    let escapes = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("@", "@\u{200b}"), ("](", "]\u{200b}(")];
    escapes.iter().fold(text, |text, (sign, escape)| text.replace(sign, escape))
}

#[cfg(test)]
mod tests {
    use dandori_model::notices::Ailment;

    use super::*;

    #[test]
    fn a_digest_counts_all_and_lists_the_worst() {
        let notice = |event| Notice { id: String::new(), at: Default::default(), event };
        let mut notices = vec![notice(Event::NodeBack { node: "a".into() }); 999];
        let reason = "fan\r\n<!here> @all".into();
        notices.push(notice(Event::NodeSetAside { node: "b".into(), cause: Ailment::Unhealthy, reason }));
        let letter = Letter { notices, site: Some("https://head".into()) };
        assert_eq!(letter.subject(), "1 node set aside, 999 nodes back");
        let json = letter.json();
        let lines: Vec<_> = json["text"].as_str().unwrap().lines().collect();
        let worst =
            "Node b is unhealthy, and takes no work. fan  &lt;!here&gt; @\u{200b}all https://head/nodes/b";
        assert_eq!((lines[2], lines.last()), (worst, Some(&"And 985 more.")));
        assert_eq!(json["notices"].as_array().unwrap().len(), 1000);
    }
}
