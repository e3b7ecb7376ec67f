//! Hands one message to a mail server or a webhook. It waits for the network, and no message of its holds a secret.

use std::time::Duration;

use axum::http::Uri;
use dandori_model::VERSION;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{Address, Message, SmtpTransport, Transport};
use ureq::{Agent, Proxy};

use super::letter::Letter;
use super::settings::MailTls;
use super::{MailSettings, Receiver};

/// For all of a webhook's request, and for each step of a mail.
const PATIENCE: Duration = Duration::from_secs(15);

pub fn send(mail: Option<&MailSettings>, to: &Receiver, letter: &Letter) -> Result<(), String> {
    match (to, mail) {
        (Receiver::Webhook(uri), _) => post(uri, letter),
        (Receiver::Mail(address), Some(mail)) => submit(mail, address, letter).map_err(|error| {
            let error: String = error.to_string().chars().filter(|letter| !letter.is_control()).take(300).collect();
            format!("the mail server did not take it ({error}); check the address, and [mail] in the server's settings")
        }),
        (Receiver::Mail(_), None) => Err("there is no [mail] in the server's settings".into()),
    }
}

/// What the receiver answers is never read or shown, beyond its status.
fn post(uri: &Uri, letter: &Letter) -> Result<(), String> {
    let mut config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .timeout_global(Some(PATIENCE))
        .user_agent(format!("dandori/{VERSION}"));
    if uri.scheme_str() == Some("https") {
        // Only TLS hides the URL from a proxy.
        config = config
            .tls_config(dandori_trust::by_authorities())
            .proxy(Proxy::try_from_env().filter(|it| !it.is_no_proxy(uri)));
    }
    let request = config.build().new_agent().post(uri.clone()).content_type("application/json");
    match request.send(letter.json().to_string()).map(|answer| answer.status()) {
        Ok(status) if status.is_success() => Ok(()),
        Ok(status) if status.is_redirection() => {
            Err(format!("it answers {status}; give the URL that this leads to"))
        }
        Ok(status) => Err(format!("it answers {status}")),
        Err(ureq::Error::Timeout(_)) => Err(format!("it gave no answer in {}s", PATIENCE.as_secs())),
        Err(ureq::Error::BadUri(_) | ureq::Error::Http(_)) => Err("its URL is not valid".into()),
        Err(error) => Err(format!("it cannot be reached ({error})")),
    }
}

fn submit(mail: &MailSettings, to: &Address, letter: &Letter) -> anyhow::Result<()> {
    let domain = mail.from.email.domain();
    let message = Message::builder()
        .from(mail.from.clone())
        .to(to.clone().into())
        // A mail reader would decode what follows `=?`.
        .subject(letter.subject().replace("=?", "= ?"))
        .message_id(Some(format!("<{}@{domain}>", letter.id())))
        .raw_header(HeaderValue::new(
            HeaderName::new_from_ascii_str("Auto-Submitted"),
            "auto-generated".into(),
        ))
        .header(ContentType::TEXT_PLAIN)
        .body(letter.body())?;
    let tls = match mail.tls {
        MailTls::Starttls => Tls::Required(TlsParameters::new(mail.host.clone())?),
        MailTls::Implicit => Tls::Wrapper(TlsParameters::new(mail.host.clone())?),
        MailTls::None => Tls::None,
    };
    let mut server = SmtpTransport::builder_dangerous(&mail.host)
        .port(mail.port)
        .tls(tls)
        .hello_name(ClientId::Domain(domain.into()))
        .timeout(Some(PATIENCE));
    if let Some(login) = &mail.login {
        server = server.credentials(login.clone());
    }
    server.build().send(&message)?;
    Ok(())
}
