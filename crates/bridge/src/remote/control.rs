//! Brings jobs of the other server to the state that their runs are to have, with one request for all that need
//! the same.

use std::collections::{BTreeMap, HashSet};

use dandori_client::{Client, Result};
use dandori_model::api::{Action, ActionRequest, Limit, Selection, Update};
use dandori_model::wire::{Course, Steering};
use dandori_model::{JobId, RunId, State};

use super::passage::Passage;

/// After a failure it is called again, and repeats nothing that would do harm.
pub fn steer(client: &Client, passages: &mut BTreeMap<RunId, Passage>) -> Result<()> {
    let those = |is_meant: &dyn Fn(&Passage, State) -> bool| -> Vec<JobId> {
        let there = passages.values().filter_map(|passage| Some((passage, passage.there()?)));
        there.filter(|(passage, there)| is_meant(passage, there.state)).map(|(_, there)| there.id).collect()
    };
    let turns =
        |passage: &Passage, course| passage.wanted.course == course && passage.applied.course != course;

    // A job that is held cannot start, and one that has started cannot be held.
    let leaving = those(&|passage, state| passage.leave.is_some() && state.is_waiting());
    act(client, &leaving, &[State::Queued], Action::Hold)?;
    act(client, &leaving, &[State::Held], Action::Cancel)?;

    let stopping = those(&|passage, _| turns(passage, Course::Stop));
    let pausing = those(&|passage, state| turns(passage, Course::Suspend) && !state.is_waiting());
    let resuming = those(&|passage, _| turns(passage, Course::Run));
    act(client, &stopping, &[], Action::Cancel)?;
    act(client, &pausing, &[], Action::Suspend)?;
    act(client, &resuming, &[], Action::Resume)?;
    let turned: HashSet<_> = [stopping, pausing, resuming].concat().into_iter().collect();

    for passage in passages.values_mut() {
        let Some((job, state)) = passage.there().map(|there| (there.id, there.state)) else { continue };
        let (wanted, applied) = (passage.wanted, passage.applied);
        passage.applied.course = if turned.contains(&job) { wanted.course } else { applied.course };
        let update = Update {
            time: (wanted.time != applied.time).then(|| wanted.time.map_or(Limit::None, Limit::To)),
            memory: (wanted.memory != applied.memory).then(|| wanted.memory.map_or(Limit::None, Limit::To)),
            ..Update::default()
        };
        if update != Update::default() {
            for refusal in act(client, &[job], &[], Action::Update(update))? {
                log::warn!(
                    "the limits of job {} stay as they were: on the other server, {refusal}",
                    passage.run.assignment.job
                );
            }
            passage.applied = Steering { course: passage.applied.course, ..wanted };
        }
        // A signal whose request fails is not sent again, since it may have arrived.
        while !state.is_waiting() && !passage.signals.is_empty() {
            let signal = passage.signals.remove(0);
            act(client, &[job], &[], Action::Signal { signal: signal.number, audience: signal.audience })?;
        }
    }
    Ok(())
}

/// On those of the jobs that are in one of the `states`, if any are named. Returns the refusals.
fn act(client: &Client, jobs: &[JobId], states: &[State], action: Action) -> Result<Vec<String>> {
    // An empty selection is all the user's jobs.
    if jobs.is_empty() {
        return Ok(Vec::new());
    }
    let select = Selection {
        targets: jobs.iter().map(|&job| job.into()).collect(),
        name: None,
        states: states.into(),
    };
    Ok(client.act(&ActionRequest { select, action })?.refused.into_iter().map(|it| it.error).collect())
}
