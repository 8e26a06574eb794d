//! The command line.

use regex::Regex;

// URLs stay text until `Endpoint` parses them, since clap's errors would quote the password.
#[derive(clap::Args)]
pub struct Args {
    /// Broker to empty, as amqp://USER:PASSWORD@HOST:PORT; add /VHOST to take only that one
    #[arg(long, value_name = "URL", env = "LEVERET_MIGRATE_FROM", hide_env_values = true)]
    pub(crate) from: String,
    /// Broker to fill; it may name another vhost if --from names one
    #[arg(long, value_name = "URL", env = "LEVERET_MIGRATE_TO", hide_env_values = true)]
    pub(crate) to: String,
    /// The source's management API, as http://HOST:PORT [default: its AMQP port + 10000]
    #[arg(long, value_name = "URL", env = "LEVERET_MIGRATE_FROM_API", hide_env_values = true)]
    pub(crate) from_api: Option<String>,
    /// The target's management API [default: its AMQP port + 10000]
    #[arg(long, value_name = "URL", env = "LEVERET_MIGRATE_TO_API", hide_env_values = true)]
    pub(crate) to_api: Option<String>,
    /// Take only the queues whose names match
    #[arg(long, value_name = "REGEX")]
    queues: Option<Regex>,
    /// Pass over the queues whose names match
    #[arg(long, value_name = "REGEX")]
    except: Option<Regex>,
    /// Move matching queues although they look like delay queues; their TTLs start again
    #[arg(long, value_name = "REGEX")]
    restart_ttl: Option<Regex>,
    /// Go on until Ctrl-C, forwarding delayed messages as they fall due
    #[arg(long)]
    pub(crate) follow: bool,
    /// Say what would move and what would stay, and read no message
    #[arg(long, conflicts_with = "follow")]
    pub(crate) dry_run: bool,
}

impl Args {
    pub(crate) fn selects(&self, queue: &str) -> bool {
        self.queues.as_ref().is_none_or(|wanted| wanted.is_match(queue))
            && !self.except.as_ref().is_some_and(|unwanted| unwanted.is_match(queue))
    }

    pub(crate) fn restarts_ttl(&self, queue: &str) -> bool {
        self.restart_ttl.as_ref().is_some_and(|pattern| pattern.is_match(queue))
    }
}
