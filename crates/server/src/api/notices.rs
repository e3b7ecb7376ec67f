//! A user's standing choice of who is told when their jobs end.

use axum::Json;
use axum::extract::State;
use dandori_model::Invalid;
use dandori_model::notices::{Notify, NotifyOn, NotifyStatus, NotifyTest, Tested, Undelivered};
use dandori_store::notices::Tray;

use super::extract::Body;
use super::routing::routes;
use super::{App, Caller, Routes};
use crate::audit;
use crate::failure::Result;
use crate::notices::{self, Receiver};
use crate::shared::Shared;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(show_notify, set_notify)).routes(routes!(test_notify))
}

/// The caller's choice, what the site allows, and what has yet to be delivered. Admins see the site's notices too.
#[utoipa::path(get, path = "/v1/notify", responses((status = OK, body = NotifyStatus)))]
async fn show_notify(State(shared): App, caller: Caller) -> Result<Json<NotifyStatus>> {
    must_be_person(&caller)?;
    status(&shared, caller).await.map(Json)
}

/// Replaces the caller's choice. It holds for every job that ends from now on and names no receivers of its own.
#[utoipa::path(put, path = "/v1/notify", request_body = Notify, responses((status = OK, body = NotifyStatus)))]
async fn set_notify(
    State(shared): App,
    caller: Caller,
    Body(choice): Body<Notify>,
) -> Result<Json<NotifyStatus>> {
    must_be_person(&caller)?;
    let receivers = shared.notify.admit(shared.mail.as_ref(), &choice.to)?;
    let choice = Notify { to: receivers.iter().map(Receiver::in_full).collect(), ..choice };
    let chooser = caller.clone();
    let chosen = shared.driver.change(move |core| {
        chooser.confirm(&core.store)?;
        core.outbox.choose(&core.store, &chooser.user, choice)?;
        let shown: Vec<_> = receivers.iter().map(Receiver::to_string).collect();
        audit::note(
            core,
            &chooser,
            "notify set",
            if shown.is_empty() { "nobody".into() } else { shown.join(", ") },
        )
    });
    chosen.await?;
    status(&shared, caller).await.map(Json)
}

/// Sends a test message now, and says for each receiver whether it was taken.
#[utoipa::path(post, path = "/v1/notify/test", request_body = NotifyTest, responses((status = OK, body = Vec<Tested>)))]
async fn test_notify(
    State(shared): App,
    caller: Caller,
    Body(test): Body<NotifyTest>,
) -> Result<Json<Vec<Tested>>> {
    must_be_person(&caller)?;
    let (receivers, advice) = if test.site {
        caller.must_be_admin()?;
        (shared.notify.receivers(), "name somebody under [notify] in the server's settings")
    } else {
        let to = if test.to.is_empty() { status(&shared, caller.clone()).await?.to } else { test.to };
        (shared.notify.admit(shared.mail.as_ref(), &to)?, "give an e-mail address or a webhook's URL")
    };
    if receivers.is_empty() {
        return Err(Invalid(format!("there is nobody to send a test to; {advice}")).into());
    }
    notices::test(&shared, caller.user, receivers).await.map(Json)
}

/// A choice outlives any job, and holds secret URLs.
fn must_be_person(caller: &Caller) -> Result<()> {
    caller.job.map_or(Ok(()), |_| Err(caller.refuse("only its user may do that, and this is a job's token")))
}

async fn status(shared: &Shared, caller: Caller) -> Result<NotifyStatus> {
    let seen = shared.driver.look(move |core| {
        let is_theirs =
            |(tray, _): &(Tray, u64)| tray.owner == caller.user || (caller.is_admin && tray.owner.is_empty());
        let trays: Vec<_> = core.outbox.trays().filter(is_theirs).collect();
        (core.outbox.choice(&caller.user).cloned().unwrap_or_default(), trays)
    });
    let (Notify { to, on }, trays) = seen.await?;
    let undelivered = |(tray, count): (Tray, u64)| Undelivered {
        to: notices::shown(&tray.receiver),
        notices: count,
        trouble: shared.dispatch.trouble(&tray),
    };
    Ok(NotifyStatus {
        to,
        on: on.unwrap_or(NotifyOn::End),
        has_mail: shared.mail.is_some(),
        mail_domains: shared.notify.mail_domains.clone(),
        allow_webhooks: shared.notify.allow_webhooks.iter().map(ToString::to_string).collect(),
        undelivered: trays.into_iter().map(undelivered).collect(),
    })
}
