//! Giving, importing and forgetting answers to the survey.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use dandori_model::advice::{Answers, RESPONDENTS, Respondents};
use dandori_model::learn::Imported;
use dandori_model::{Invalid, counted};
use dandori_store::Reader;

use super::model::refit_soon;
use crate::api::extract::Body;
use crate::api::{App, Caller};
use crate::audit;
use crate::failure::Result;

/// The caller's own answers. Empty if they have given none.
#[utoipa::path(get, path = "/v1/survey/answers", responses((status = OK, body = Answers)))]
pub async fn own_answers(State(shared): App, caller: Caller) -> Result<Json<Answers>> {
    shared.read_now(|reader| Ok(Json(reader.answers_of(&caller.user)?.unwrap_or_default())))
}

/// Replaces the caller's answers.
#[utoipa::path(put, path = "/v1/survey/answers", request_body = Answers, responses((status = OK)))]
pub async fn answer(State(shared): App, caller: Caller, Body(answers): Body<Answers>) -> Result<Json<()>> {
    answers.check()?;
    let stored = shared.driver.change(move |core| {
        caller.confirm(&core.store)?;
        check_room(&core.store, core.store.answers_of(&caller.user)?.is_none().into())?;
        Ok(core.store.put_answers(core.now, &caller.user, &answers)?)
    });
    stored.await.inspect(|()| refit_soon(&shared)).map(Json)
}

/// Deletes the caller's answers, and says how many respondents that was.
#[utoipa::path(delete, path = "/v1/survey/answers", responses((status = OK, body = u64, content_type = "application/json")))]
pub async fn forget_own_answers(State(shared): App, caller: Caller) -> Result<Json<usize>> {
    let forgotten = shared.driver.free_room(move |core| Ok(core.store.forget_answers(&caller.user)?));
    forgotten.await.inspect(|_| refit_soon(&shared)).map(Json)
}

/// Everyone's answers, without names. For admins.
#[utoipa::path(get, path = "/v1/survey/respondents", responses((status = OK, body = Respondents)))]
pub async fn respondents(State(shared): App, caller: Caller) -> Result<Json<Respondents>> {
    caller.must_be_admin()?;
    let mut answers = shared.read(|reader| Ok(reader.all_answers()?)).await?;
    // The order of their names would tell whose they are.
    answers.sort_unstable();
    Ok(Json(Respondents { answers }))
}

/// Adds answers that were gathered elsewhere. Rows that were imported before are not added again, so a form's
/// growing export can be imported whole each time. For admins.
#[utoipa::path(post, path = "/v1/survey/respondents", request_body = Respondents, responses((status = OK, body = Imported)))]
pub async fn import_answers(
    State(shared): App,
    caller: Caller,
    Body(Respondents { answers }): Body<Respondents>,
) -> Result<Json<Imported>> {
    caller.must_be_admin()?;
    if answers.len() > RESPONDENTS {
        return Err(too_many().into());
    }
    for (number, one) in (1..).zip(&answers) {
        one.check().map_err(|Invalid(why)| Invalid(format!("respondent {number}: {why}")))?;
    }
    let keys = keys(&answers);
    let imported = shared.driver.change(move |core| {
        caller.confirm(&core.store)?;
        let known = core.store.count_imported(&keys)? as u64;
        let added = keys.len() as u64 - known;
        check_room(&core.store, added)?;
        if added > 0 {
            core.store.import_answers(core.now, keys.iter().zip(&answers))?;
            audit::note(core, &caller, "survey import", counted(added, "respondent"))?;
        }
        Ok(Imported { added, known })
    });
    imported.await.inspect(|_| refit_soon(&shared)).map(Json)
}

/// Deletes the imported answers, and says how many respondents that was. For admins.
#[utoipa::path(delete, path = "/v1/survey/respondents", responses((status = OK, body = u64, content_type = "application/json")))]
pub async fn forget_imported_answers(State(shared): App, caller: Caller) -> Result<Json<usize>> {
    caller.must_be_admin()?;
    let forgotten = shared.driver.free_room(move |core| {
        let count = core.store.forget_imported_answers()?;
        audit::note(core, &caller, "survey forget", counted(count as u64, "imported respondent"))
            .map(|()| count)
    });
    forgotten.await.inspect(|_| refit_soon(&shared)).map(Json)
}

/// A row is known by its answers, and by how many like it come before it.
fn keys(rows: &[Answers]) -> Vec<String> {
    let mut seen = BTreeMap::<_, u32>::new();
    let key = |Answers(levels): &Answers| {
        let text: String = levels.iter().map(|(item, level)| format!("{item}={level},")).collect();
        let digest = blake3::hash(text.as_bytes());
        let before = *seen.entry(*digest.as_bytes()).and_modify(|count| *count += 1).or_default();
        format!("{:.32}-{before}", digest.to_hex())
    };
    rows.iter().map(key).collect()
}

fn check_room(store: &Reader, more: u64) -> Result<()> {
    let is_over = store.survey_edition()?.respondents + more > RESPONDENTS as u64;
    if is_over { Err(too_many().into()) } else { Ok(()) }
}

fn too_many() -> Invalid {
    Invalid(format!(
        "a site keeps the answers of at most {RESPONDENTS} respondents; an admin makes room with `dandori survey \
         forget --imported`"
    ))
}
