//! Reads EC2's XML.

use roxmltree::{Document, Node};

use super::INSTANCE_TAG;
use crate::{Listed, quote};

fn children<'a>(node: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.tag_name().name() == name)
}

fn items<'a>(node: Node<'a, 'a>, set: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    children(node, set).flat_map(|set| children(set, "item"))
}

fn text<'a>(node: Node<'a, 'a>, path: &[&'a str]) -> Option<&'a str> {
    let found = path.iter().try_fold(node, |node, name| children(node, name).next())?;
    found.text().map(str::trim).filter(|text| !text.is_empty())
}

/// An answer that is cut off or of another kind must not pass for an empty one.
fn read<T>(xml: &str, root: &str, read: impl FnOnce(Node) -> T) -> Option<T> {
    let document = Document::parse(xml.trim_start()).ok()?;
    (document.root_element().tag_name().name() == root).then(|| read(document.root_element()))
}

/// Its code and its message.
pub fn error(xml: &str) -> Option<(String, String)> {
    let document = Document::parse(xml.trim_start()).ok()?;
    let error = document.descendants().find(|node| node.tag_name().name() == "Error")?;
    Some((quote(text(error, &["Code"])?), quote(text(error, &["Message"]).unwrap_or_default())))
}

pub fn made(xml: &str) -> Option<String> {
    read(xml, "RunInstancesResponse", |root| text(root, &["instancesSet", "item", "instanceId"]).map(quote))?
}

pub fn is_termination(xml: &str) -> bool {
    read(xml, "TerminateInstancesResponse", |_| ()).is_some()
}

/// With the token of the next page. An instance that lacks our tags is passed over, whatever the filter did.
pub fn page(xml: &str, mark: (&str, &str)) -> Option<(Vec<Listed>, Option<String>)> {
    let listed = |instance: Node| {
        let tag = |key| {
            items(instance, "tagSet")
                .find(|it| text(*it, &["key"]) == Some(key))
                .and_then(|it| text(it, &["value"]))
        };
        tag(mark.0).filter(|value| *value == mark.1)?;
        let state = text(instance, &["instanceState", "name"])?;
        let fate = || quote(text(instance, &["stateReason", "message"]).unwrap_or(state));
        Some(Listed {
            tag: quote(tag(INSTANCE_TAG)?),
            id: Some(quote(text(instance, &["instanceId"])?)),
            fate: (!matches!(state, "pending" | "running")).then(fate),
            is_destroyed: matches!(state, "shutting-down" | "terminated"),
        })
    };
    read(xml, "DescribeInstancesResponse", |root| {
        let instances =
            items(root, "reservationSet").flat_map(|reservation| items(reservation, "instancesSet"));
        (instances.filter_map(listed).collect(), text(root, &["nextToken"]).map(Into::into))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instance(id: &str, pool: &str, state: &str) -> String {
        let tag = |key, value| format!("<item><key>{key}</key><value>{value}</value></item>");
        format!(
            "<item><instancesSet><item><instanceId>{id}</instanceId><instanceState><name>{state}</name></instanceState>\
             <tagSet>{}{}</tagSet></item></instancesSet></item>",
            tag("pool", pool),
            tag(INSTANCE_TAG, "7f")
        )
    }

    #[test]
    fn a_page_has_only_our_instances_and_no_part_of_one_is_a_page() {
        let all = [
            instance("i-1", "ours", "running"),
            instance("i-2", "theirs", "running"),
            instance("i-3", "ours", "stopped"),
        ];
        let xml = format!(
            "<DescribeInstancesResponse xmlns='http://ec2.amazonaws.com/doc/2016-11-15/'><reservationSet>{}</reservationSet>\
             <nextToken>a&amp;b</nextToken></DescribeInstancesResponse>",
            all.concat()
        );
        let (listed, next) = page(&xml, ("pool", "ours")).unwrap();
        let seen = Vec::from_iter(
            listed.iter().map(|it| (it.id.as_deref().unwrap(), it.fate.as_deref(), it.is_destroyed)),
        );
        assert_eq!(
            (seen, next.as_deref()),
            (vec![("i-1", None, false), ("i-3", Some("stopped"), false)], Some("a&b"))
        );
        assert!((0..xml.len()).all(|length| page(&xml[..length], ("pool", "ours")).is_none()));
        assert!(page("<html/>", ("pool", "ours")).is_none());
    }
}
