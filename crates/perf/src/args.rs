//! The command line.

use std::{
    ops::{Range, RangeInclusive},
    time::Duration,
};

use amq_protocol::types::{AMQPValue, ShortString};
use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, ValueEnum, value_parser};

use crate::message::Stamp;

/// A century. Due times in nanoseconds must fit 64 bits.
const MAX_WAIT_MS: u64 = 100 * 365 * 24 * 3_600_000;

#[derive(Clone, clap::Args)]
#[command(group(ArgGroup::new("id_use").args(["id_header", "cancel"]).requires("ids")))]
pub struct Args {
    /// Broker to connect to; connections take turns over a comma-separated list
    #[arg(long, default_value = "amqp://127.0.0.1:5672", value_delimiter = ',')]
    pub(crate) url: Vec<String>,
    /// Brokers for the consumers [default: --url]
    #[arg(long, value_delimiter = ',', value_name = "URL")]
    pub(crate) consumer_url: Vec<String>,
    /// What to measure
    #[arg(long, value_enum, default_value_t = Workload::Messages)]
    pub(crate) workload: Workload,
    /// Stop after this many messages or operations in all
    #[arg(long)]
    pub(crate) count: Option<u64>,
    /// Stop sending after this many seconds [default: 10, unless --count is given]
    #[arg(long, value_parser = seconds, value_name = "SECONDS")]
    pub(crate) duration: Option<Duration>,
    /// Connections that share a workload other than messages
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub(crate) clients: u32,
    /// Hold this many more connections open during the run
    #[arg(long, default_value_t = 0, value_name = "COUNT")]
    pub(crate) idle_connections: u32,
    /// Give up when nothing has happened for this long, on top of any delay or TTL
    #[arg(long, default_value = "15", value_parser = seconds, value_name = "SECONDS")]
    pub(crate) patience: Duration,
    /// Threads of the generator
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    pub(crate) threads: u16,
    /// Print the report as JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// Print no progress
    #[arg(long)]
    pub(crate) quiet: bool,

    /// Publishing connections; 0 only drains
    #[arg(long, default_value_t = 1, help_heading = "Publishing")]
    pub(crate) publishers: u32,
    /// Bytes in each body
    #[arg(long, default_value_t = 1024, help_heading = "Publishing")]
    #[arg(value_parser = value_parser!(u32).range(Stamp::SIZE as i64..=1 << 29))]
    pub(crate) size: u32,
    /// Messages a second, over all publishers [default: as fast as possible]
    #[arg(long, value_parser = value_parser!(u32).range(1..), help_heading = "Publishing")]
    pub(crate) rate: Option<u32>,
    /// Unconfirmed messages for each publisher; 0 turns confirms off
    #[arg(long, default_value_t = 1000, value_name = "COUNT", help_heading = "Publishing")]
    pub(crate) in_flight: u32,
    /// Publish this many messages before the measurement starts
    #[arg(long, default_value_t = 0, value_name = "COUNT", help_heading = "Publishing")]
    pub(crate) backlog: u64,
    /// Send with delivery mode 1
    #[arg(long, help_heading = "Publishing")]
    pub(crate) transient: bool,
    /// Set x-max-priority, and send with each priority from 0 to this in turn
    #[arg(long, value_name = "PRIORITY", help_heading = "Publishing")]
    pub(crate) max_priority: Option<u8>,
    /// Send through an x-delayed-message exchange, with a random x-delay in this range
    #[arg(long, value_parser = delay, value_name = "MS[..MS]", help_heading = "Publishing")]
    pub(crate) delay: Option<RangeInclusive<u64>>,
    /// Send to queues with this TTL, and consume their dead letters
    #[arg(long, value_name = "MS", conflicts_with = "delay", help_heading = "Publishing")]
    pub(crate) ttl: Option<u32>,
    /// Give each message an id from FIRST up to END, in a scattered order that uses all before it repeats one
    #[arg(long, value_parser = ids, value_name = "FIRST..END", requires = "id_use", help_heading = "Publishing")]
    pub(crate) ids: Option<Range<u64>>,
    /// Runs with the same seed use the ids in the same order [default: random]
    #[arg(long, requires = "ids", help_heading = "Publishing")]
    pub(crate) seed: Option<u64>,
    /// The header for the id, such as x-schedule-id or x-deduplication-header
    #[arg(long, value_parser = header, value_name = "NAME", help_heading = "Publishing")]
    pub(crate) id_header: Option<ShortString>,
    /// Cancel the held messages with the ids, through the exchange leveret.cancel
    #[arg(long, help_heading = "Publishing")]
    pub(crate) cancel: bool,

    /// Consuming connections; 0 only publishes
    #[arg(long, default_value_t = 1, help_heading = "Consuming")]
    pub(crate) consumers: u32,
    /// Unacknowledged messages for each subscription; 0 is no limit
    #[arg(long, default_value_t = 1000, value_name = "COUNT", help_heading = "Consuming")]
    pub(crate) prefetch: u16,
    /// Consume in no-ack mode
    #[arg(long, help_heading = "Consuming")]
    pub(crate) no_ack: bool,
    /// Poll with basic.get
    #[arg(long, help_heading = "Consuming")]
    pub(crate) get: bool,

    /// Name of the exchange and prefix of the queues [default: perf- and a random suffix]
    #[arg(long, help_heading = "Topology")]
    pub(crate) name: Option<String>,
    /// Leave the queues and the exchange behind, as --consumers 0 does
    #[arg(long, help_heading = "Topology")]
    pub(crate) keep: bool,
    /// Queues, which each publisher visits in turn
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..), help_heading = "Topology")]
    pub(crate) queues: u32,
    /// The x-queue-type of the queues, such as classic or quorum
    #[arg(long, value_name = "TYPE", help_heading = "Topology")]
    pub(crate) queue_type: Option<String>,
    /// Another queue argument; may be repeated
    #[arg(long, value_parser = argument, value_name = "KEY=VALUE", help_heading = "Topology")]
    pub(crate) queue_arg: Vec<(ShortString, AMQPValue)>,
    /// Type of the exchange [default: the default exchange, or direct with --delay or --bindings]
    #[arg(long, value_enum, value_name = "TYPE", help_heading = "Topology")]
    pub(crate) exchange: Option<ExchangeType>,
    /// Add this many bindings that match no message
    #[arg(long, default_value_t = 0, value_name = "COUNT", help_heading = "Topology")]
    pub(crate) bindings: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Workload {
    /// Publish and consume
    Messages,
    /// Declare durable queues, one after another
    Declare,
    /// Open a connection and a channel, and close them
    ConnectionChurn,
    /// Declare an exclusive, server-named queue, and delete it
    QueueChurn,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ExchangeType {
    Direct,
    Fanout,
    Topic,
    Headers,
}

impl Args {
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(self.name.as_ref().is_none_or(|name| name.len() <= 200), "--name is longer than 200 bytes");
        ensure!(self.publishers > 0 || self.consumers > 0, "--publishers and --consumers are both 0");
        ensure!(self.rate.is_none() || self.workload == Workload::Messages, "--rate paces only messages");
        if self.publishers == 0 {
            ensure!(self.backlog > 0 || self.name.is_some(), "--publishers 0 needs --backlog or --name");
            ensure!(self.duration.is_none(), "--publishers 0 drains to the end, so it takes no --duration");
            ensure!(self.backlog == 0 || self.count.is_none(), "--publishers 0 takes --backlog or --count");
        }
        ensure!(self.consumers > 0 || self.name.is_some(), "--consumers 0 leaves queues behind: give --name");
        if self.ids.is_some() {
            // A repeated or cancelled id is not delivered, and would count as lost.
            ensure!(self.consumers == 0, "--ids needs --consumers 0");
            ensure!(self.publishers == 1 && self.backlog == 0, "--ids needs one publisher and no --backlog");
        }
        Ok(())
    }

    pub(crate) fn exchange_type(&self) -> Option<ExchangeType> {
        self.exchange.or((self.delay.is_some() || self.bindings > 0).then_some(ExchangeType::Direct))
    }

    /// How many queues each message reaches.
    pub(crate) fn copies(&self) -> u32 {
        if self.exchange == Some(ExchangeType::Fanout) { self.queues } else { 1 }
    }

    /// How long the broker is asked to hold a message, in milliseconds.
    pub(crate) fn wait_ms(&self) -> Option<RangeInclusive<u64>> {
        self.delay.clone().or(self.ttl.map(|ttl| ttl.into()..=ttl.into()))
    }
}

fn seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(duration <= Duration::from_millis(MAX_WAIT_MS), "that is more than a century");
    Ok(duration)
}

fn delay(text: &str) -> Result<RangeInclusive<u64>> {
    let (least, most) = text.split_once("..").unwrap_or((text, text));
    let range = least.parse()?..=most.parse()?;
    ensure!(!range.is_empty(), "the range ends before it starts");
    ensure!(*range.end() <= MAX_WAIT_MS, "that is more than a century");
    Ok(range)
}

fn ids(text: &str) -> Result<Range<u64>> {
    let (first, end) = text.split_once("..").context("expected FIRST..END")?;
    let range = first.parse()?..end.parse()?;
    ensure!(!range.is_empty(), "the range has no ids");
    Ok(range)
}

fn header(text: &str) -> Result<ShortString> {
    Ok(ShortString::try_new(text)?)
}

fn argument(text: &str) -> Result<(ShortString, AMQPValue)> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    let value = (value.parse().map(AMQPValue::LongLongInt))
        .or(value.parse().map(AMQPValue::Boolean))
        .unwrap_or_else(|_| AMQPValue::LongString(value.into()));
    Ok((ShortString::try_new(key)?, value))
}

#[cfg(test)]
pub(crate) mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    pub fn parse(line: &str) -> Result<Args> {
        let command = Args::augment_args(Command::new("perf").no_binary_name(true));
        let args = Args::from_arg_matches(&command.try_get_matches_from(line.split_whitespace())?)?;
        args.check()?;
        Ok(args)
    }

    #[test]
    fn a_delay_is_one_value_or_a_range() {
        assert_eq!(delay("250").unwrap(), 250..=250);
        assert_eq!(delay("0..3000").unwrap(), 0..=3000);
        assert!(delay("5..1").is_err());
    }

    #[test]
    fn a_queue_argument_takes_the_type_that_it_looks_like() {
        assert_eq!(argument("a=-1").unwrap().1, AMQPValue::LongLongInt(-1));
        assert_eq!(argument("a=true").unwrap().1, AMQPValue::Boolean(true));
        assert_eq!(argument("a=b=c").unwrap().1, AMQPValue::LongString("b=c".into()));
    }

    #[test]
    fn a_run_that_could_not_be_measured_is_refused() {
        for line in ["--size 15", "--publishers 0", "--consumers 0", "--rate 0", "--ttl 1 --delay 1"] {
            assert!(parse(line).is_err(), "{line}");
        }
        assert!(parse("--size 16 --publishers 0 --backlog 5").is_ok());
        for flags in ["--ids 0..9", "--cancel", "--ids 9..9 --cancel", "--ids 0..9 --cancel --publishers 2"] {
            assert!(parse(&format!("--name n --consumers 0 {flags}")).is_err(), "{flags}");
        }
    }
}
