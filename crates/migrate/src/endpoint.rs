//! Where one of the two brokers is. No error quotes a password.

use anyhow::{Context, Result, bail};
use leveret_perf::client::{Client, Url, parse_url};

use crate::api::Api;

const API_PORT_OFFSET: u16 = 10_000;

pub struct Endpoint {
    url: Url,
    /// Set if the URL names one.
    pub vhost: Option<String>,
    pub api: Api,
}

impl Endpoint {
    pub fn parse(amqp: &str, api: Option<&str>) -> Result<Self> {
        let url = parse_url(amqp)?;
        // The parser gives `/` for a URL with no path, as it does for `/%2f`.
        let has_path = amqp.split('?').next().is_some_and(|text| text.matches('/').count() > 2);
        let vhost = (has_path && !url.vhost.is_empty()).then(|| url.vhost.clone());
        let (base, login) = match api.map(|api| api.strip_prefix("http://")) {
            None => (default_api(&url)?, url.clone()),
            Some(None) => bail!("the API's URL must start with http://"),
            Some(Some(rest)) => match rest.rsplit_once('@') {
                Some((login, base)) => (base.into(), parse_url(&format!("amqp://{login}@host"))?),
                None => (rest.into(), url.clone()),
            },
        };
        let login = login.authority.userinfo;
        let api = Api::new(&base, &login.username, &login.password);
        Ok(Self { url, vhost, api })
    }

    pub fn user(&self) -> &str {
        &self.url.authority.userinfo.username
    }

    pub async fn connect(&self, vhost: &str) -> Result<Client> {
        let address = &self.url.authority;
        Client::connect(&Url { vhost: vhost.into(), ..self.url.clone() })
            .await
            .with_context(|| format!("cannot open vhost {vhost:?} at {}:{}", address.host, address.port))
    }
}

fn default_api(url: &Url) -> Result<String> {
    let port =
        url.authority.port.checked_add(API_PORT_OFFSET).context("give the URL of its management API")?;
    let host = url.authority.host.trim_matches(['[', ']']);
    Ok(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_url_with_a_path_names_a_vhost() {
        let vhost = |url| Endpoint::parse(url, None).unwrap().vhost;
        assert_eq!(vhost("amqp://ann:secret@mq"), None);
        assert_eq!(vhost("amqp://mq:5672/"), None);
        assert_eq!(vhost("amqp://mq/%2f").unwrap(), "/");
        assert_eq!(vhost("amqp://mq/shop?heartbeat=5").unwrap(), "shop");
    }

    #[test]
    fn the_api_is_ten_thousand_ports_up_unless_given_and_is_shown_without_its_login() {
        let api = |url, api| Endpoint::parse(url, api).unwrap().api.to_string();
        assert_eq!(api("amqp://ann:secret@mq", None), "http://mq:15672/api");
        assert_eq!(api("amqp://[::1]:5673", None), "http://[::1]:15673/api");
        assert_eq!(api("amqp://mq", Some("http://ann:secret@proxy/mq/")), "http://proxy/mq/api");
        assert!(Endpoint::parse("amqp://mq:60000", None).is_err());
    }
}
