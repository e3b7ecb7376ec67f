//! A job's output: its tail in the page, what follows for the script, and all of it as a file.

use axum::Json;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{HeaderMap, Method, header};
use axum::response::IntoResponse;
use dandori_model::api::{LogCursor, LogQuery, NEXT_HEADER, SKIPPED_HEADER};
use dandori_model::{Blob, JobDetail, Output, Size, State, Stream, Target, limits};
use futures_util::{StreamExt, stream};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::one::View;
use super::{tasks, terminal};
use crate::icons::Icon;
use crate::trouble::{Result, Trouble};
use crate::visit::{Api, Path, Query, Visit};
use crate::{parts, words};

/// A page begins with this much, and a follower who is further behind than this skips ahead.
const TAIL: Size = Size::kib(64);

/// Of stderr, at the top of the page of a job that failed.
const LAST_LINES: usize = 8;

/// One stream of one attempt, and how far it has been read.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    stream: Stream,
    attempt: u32,
    offset: u64,
    /// See [`terminal::Plain::held`].
    #[serde(default)]
    held: Blob,
}

#[derive(Clone, Default, Serialize)]
pub struct More {
    /// Says how much was passed over before the text.
    gap: Option<String>,
    rewinds: bool,
    text: String,
    /// The address to ask next, unless the attempt has ended.
    next: Option<String>,
}

struct Piece {
    bytes: Bytes,
    skipped: u64,
    next: Option<LogCursor>,
}

async fn piece(api: &Api, target: Target, query: &LogQuery) -> Result<Piece> {
    let address = words::address(&format!("jobs/{target}/logs"), query);
    let (parts, body) = api.send(Method::GET, &address, HeaderMap::new(), Body::empty()).await?.into_parts();
    let told = |name: &str| parts.headers.get(name).and_then(|value| value.to_str().ok());
    let skipped = told(SKIPPED_HEADER).and_then(|count| count.parse().ok()).unwrap_or(0);
    let next = told(NEXT_HEADER).map(str::parse).transpose()?;
    Ok(Piece {
        bytes: to_bytes(body, limits::CHUNK.as_usize()).await.map_err(Trouble::internal)?,
        skipped,
        next,
    })
}

impl Place {
    fn query(&self, target: Target, follow: bool) -> LogQuery {
        let Self { stream, attempt, offset, .. } = *self;
        let cursor = Some(LogCursor { task: target.task.unwrap_or(0), attempt, offset });
        let (stream, attempt) = (Some(stream), Some(attempt));
        LogQuery { stream, attempt, follow, cursor, tail: Some(TAIL.0), ..LogQuery::default() }
    }

    fn read(self, target: Target, piece: &Piece, goes_on: bool) -> More {
        let bytes = match piece.skipped {
            0 => [&self.held.0[..], &piece.bytes[..]].concat(),
            _ => terminal::after_a_gap(&piece.bytes).into(),
        };
        let terminal::Plain { text, rewinds, held } = terminal::plain(&bytes, !goes_on);
        let offset = self.offset.saturating_add(piece.skipped + piece.bytes.len() as u64);
        let next = Self { offset, held: Blob(held), ..self };
        More {
            gap: (piece.skipped > 0)
                .then(|| format!("{} skipped. The download has it all.", Size(piece.skipped))),
            rewinds,
            text,
            next: goes_on.then(|| words::address(&format!("/jobs/{target}/log"), &next)),
        }
    }
}

/// A long poll.
pub async fn more(
    visit: Visit,
    Path(target): Path<Target>,
    Query(place): Query<Place>,
) -> Result<Json<More>> {
    let piece = piece(&visit.api, target, &place.query(target, true)).await?;
    Ok(Json(place.read(target, &piece, piece.next.is_some())))
}

#[derive(Serialize, Deserialize)]
pub struct Whole {
    stream: Option<Stream>,
    attempt: Option<u32>,
}

pub async fn download(visit: Visit, Path(target): Path<Target>, Query(whole): Query<Whole>) -> Result {
    let query = LogQuery { stream: whole.stream, attempt: whole.attempt, ..LogQuery::default() };
    let first = piece(&visit.api, target, &query).await?;
    let rest = stream::try_unfold(first.next, move |cursor| {
        let (api, query) = (visit.api.clone(), LogQuery { cursor, ..query.clone() });
        async move {
            if cursor.is_none() {
                return Ok(None);
            }
            // An error breaks the download off, so that a part does not pass for the whole.
            let next = piece(&api, target, &query).await;
            next.map(|next| Some((next.bytes, next.next))).map_err(|it| std::io::Error::other(it.message))
        }
    });
    let name =
        format!("attachment; filename=\"job-{target}-{}.log\"", whole.stream.unwrap_or(Stream::Stdout));
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream".into()), (header::CONTENT_DISPOSITION, name)];
    Ok((headers, Body::from_stream(stream::iter([Ok(first.bytes)]).chain(rest))).into_response())
}

/// The task whose output is shown.
struct Source {
    target: Target,
    state: State,
    attempts: u32,
}

impl Source {
    /// Of an array it is the chosen task, or else the first that failed, or else the first.
    async fn of(visit: &Visit, detail: &JobDetail, view: View) -> Result<Option<Self>> {
        let job = &detail.job;
        let source = |task, state, attempts| Self { target: Target { job: job.id, task }, state, attempts };
        if !job.is_array || job.task.is_some() {
            return Ok(Some(source(job.task, job.state, job.attempts)));
        }
        let failed = (view.task.is_none() && job.tasks.failed > 0).then_some(State::Failed);
        let task = tasks::ask(visit, job, failed, view.task.unwrap_or(0), 1).await?.tasks.pop();
        let task = task.filter(|task| view.task.is_none_or(|index| index == task.index));
        Ok(task.map(|task| source(Some(task.index), task.state, task.attempts)))
    }

    /// Unless the page is that task's own.
    fn task_of_array(&self, detail: &JobDetail) -> Option<u32> {
        self.target.task.filter(|_| detail.job.task.is_none())
    }

    async fn tail(&self, visit: &Visit, stream: Stream, attempt: u32) -> Result<More> {
        let place = Place { stream, attempt, offset: 0, held: Blob::default() };
        let piece = match self.attempts {
            0 => Piece { bytes: Bytes::new(), skipped: 0, next: None },
            _ => piece(&visit.api, self.target, &place.query(self.target, false)).await?,
        };
        Ok(place.read(self.target, &piece, !self.state.is_finished() && attempt >= self.attempts))
    }
}

/// The card, and for the top of the page the end of a failed task's stderr.
pub async fn card(visit: &Visit, detail: &JobDetail, view: View) -> Result<(Markup, Markup)> {
    let Some(source) = Source::of(visit, detail, view).await? else {
        let first = View { task: None, ..view }.address(visit, "output");
        let body = html! { p { "The array has no such task. " a href=(first) { "Show the first" } } };
        return Ok((parts::card("Output", body), html! {}));
    };
    let attempt = view.attempt.unwrap_or(u32::MAX).min(source.attempts).max(1);
    let mut stream = view.stream.unwrap_or(Stream::Stdout);
    let mut tail = source.tail(visit, stream, attempt).await;
    let errors = source.tail(visit, Stream::Stderr, attempt).await.ok().filter(|it| !it.text.is_empty());
    let failure = errors.as_ref().filter(|_| source.state == State::Failed);
    if let Some(errors) = failure
        && view.stream.is_none()
        && tail.as_ref().is_ok_and(|it| it.text.is_empty())
    {
        (stream, tail) = (Stream::Stderr, Ok(errors.clone()));
    }
    // The output of an array is far down, beneath its tasks.
    let task = source.task_of_array(detail);
    let failure = failure.filter(|_| stream == Stream::Stdout || task.is_some());
    let whole = View { stream: Some(Stream::Stderr), task, ..view }.address(visit, "output");
    let ending = html! { @if let Some(errors) = failure { (ending(&errors.text, task, &whole)) } };
    let output = if stream == Stream::Stdout { &detail.stdout } else { &detail.stderr };
    let body = match (output, tail) {
        (Output::Discard, _) => html! { p.faint { "The job was told to discard its " (stream) "." } },
        (Output::File(path), _) => {
            html! { p.faint { "Its " (stream) " goes to " code { (path) } " on the node." } }
        }
        (Output::Keep, Err(trouble)) => html! { p.notice.bad { (words::sentence(&trouble.message)) } },
        // When the id changes, a live page takes the new log in place of the one that it follows.
        (Output::Keep, Ok(tail)) => window(&format!("log-{}-{attempt}-{stream}", source.target), &tail),
    };
    let choices = choices(visit, detail, view, &source, stream, attempt, errors.is_some());
    Ok((parts::card_with("Output", choices, body), ending))
}

fn ending(errors: &str, task: Option<u32>, whole: &str) -> Markup {
    let errors = errors.trim_end();
    let start = errors.rmatch_indices('\n').nth(LAST_LINES - 1).map_or(0, |(at, _)| at + 1);
    let title = task.map_or("The end of stderr".into(), |task| format!("The end of task {task}'s stderr"));
    let body = html! { div.ending tabindex="0" { pre { (errors[start..]) } } };
    parts::card_with(&title, html! { a href=(whole) { "Show all" } }, body)
}

fn window(id: &str, tail: &More) -> Markup {
    html! {
        div.window id=(id) {
            div #log data-own data-next=[&tail.next] tabindex="0" role="log" aria-live="off"
                aria-label="Output" {
                @if let Some(gap) = &tail.gap { span.gap { (gap) } }
                (tail.text)
            }
            button.small #to-end type="button" data-own hidden { "Go to the end" }
            small #log-trouble data-own role="status" {}
        }
    }
}

fn choices(
    visit: &Visit,
    detail: &JobDetail,
    view: View,
    source: &Source,
    stream: Stream,
    attempt: u32,
    has_errors: bool,
) -> Markup {
    let of_array = source.task_of_array(detail);
    let tabs = Stream::ALL.iter().map(|&it| {
        let title = html! {
            (it)
            @if has_errors && it == Stream::Stderr { i.written role="img" aria-label="has text" {} }
        };
        (View { stream: Some(it), task: of_array, ..view }.address(visit, "output"), title, it == stream)
    });
    let file = |target: Target, attempt| {
        words::address(&format!("/jobs/{target}/log/download"), &Whole { stream: Some(stream), attempt })
    };
    html! {
        @if of_array.is_some() || source.attempts > 1 {
            form.filters action="#output" {
                input type="hidden" name="stream" value=(stream);
                @if let Some(index) = of_array {
                    label.tick {
                        "Task" input.index type="number" name="task" min="0" required value=(index);
                    }
                }
                @if source.attempts > 1 {
                    select name="attempt" aria-label="Attempt" {
                        @for number in (1..=source.attempts).rev() {
                            option id={ "try-" (number) } value=(number) selected[number == attempt] {
                                "Attempt " (number)
                            }
                        }
                    }
                }
                button { "Show" }
            }
        }
        (parts::tabs("Stream", tabs))
        @if source.attempts > 0 {
            a.button download href=(file(source.target, Some(attempt))) { (Icon::DOWNLOAD) "Download" }
        }
        @if of_array.is_some() && detail.job.attempts > 0 {
            a.button download href=(file(detail.job.id.into(), None)) { (Icon::DOWNLOAD) "All tasks" }
        }
    }
}
