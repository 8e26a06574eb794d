//! Collects the text of each setting from flags, variables and the file, and remembers where it came from.

use std::{collections::BTreeMap, ffi::OsString, fs, path::Path};

use clap::{Arg, ArgMatches, Command};

use super::{CONFIG, Error, SETTINGS, Setting, values};

impl Setting {
    fn variable(&self) -> String {
        format!("LEVERET_{}", self.name.to_uppercase().replace('-', "_"))
    }

    fn flag(&self) -> Option<Arg> {
        let default = self.default.map(|default| format!(" [default: {default}]")).unwrap_or_default();
        let help = format!("{}{default} [env: {}]", self.help, self.variable());
        Some(Arg::new(self.name).long(self.name).value_name(self.flag_value?).help(help))
    }
}

/// The flags that were given, by setting.
pub struct Flags(BTreeMap<&'static str, String>);

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(SETTINGS.iter().filter_map(Setting::flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = SETTINGS.iter().filter(|setting| setting.flag_value.is_some());
        let given = flags.filter_map(|flag| Some((flag.name, matches.get_one::<String>(flag.name)?.clone())));
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

struct Given {
    text: String,
    origin: String,
}

pub struct Sources(BTreeMap<&'static str, Given>);

impl Sources {
    pub fn gather(flags: Flags, variable: &dyn Fn(&str) -> Option<OsString>) -> Result<Self, Error> {
        let mut sources = Self(BTreeMap::new());
        for (name, text) in flags.0 {
            sources.offer(name, text, format!("--{name}"));
        }
        for setting in SETTINGS {
            let origin = setting.variable();
            // Container templates leave unused variables empty.
            match variable(&origin).filter(|text| !text.is_empty()).map(OsString::into_string) {
                Some(Ok(text)) => sources.offer(setting.name, text, origin),
                Some(Err(_)) => return Err(Error::Value { origin, problem: "is not UTF-8".into() }),
                None => {}
            }
        }
        if let Some(path) = sources.get(&CONFIG, values::path)? {
            for (name, text) in read(&path)? {
                sources.offer(name, text, format!("{name} in {path:?}"));
            }
        }
        for setting in SETTINGS {
            if let Some(default) = setting.default {
                sources.offer(setting.name, default.into(), format!("the default {}", setting.name));
            }
        }
        Ok(sources)
    }

    /// The first offer wins.
    fn offer(&mut self, name: &'static str, text: String, origin: String) {
        self.0.entry(name).or_insert(Given { text, origin });
    }

    pub fn get<T>(
        &self,
        setting: &Setting,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Error> {
        let Some(Given { text, origin }) = self.0.get(setting.name) else { return Ok(None) };
        parse(text).map(Some).map_err(|problem| Error::Value { origin: origin.clone(), problem })
    }

    pub fn require<T>(&self, setting: &Setting, parse: fn(&str) -> Result<T, String>) -> Result<T, Error> {
        self.get(setting, parse)?
            .ok_or(Error::Value { origin: setting.name.into(), problem: "is not set".into() })
    }
}

fn read(path: &Path) -> Result<Vec<(&'static str, String)>, Error> {
    let bytes = fs::read(path).map_err(|source| Error::Unreadable { path: path.into(), source })?;
    parse_file(&bytes).map_err(|problem| Error::File { path: path.into(), problem })
}

fn parse_file(bytes: &[u8]) -> Result<Vec<(&'static str, String)>, String> {
    if matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, _, ..] | [_, 0, ..]) {
        return Err("is saved as UTF-16; save it as UTF-8".into());
    }
    let text = str::from_utf8(bytes).map_err(|_| "is not UTF-8; save it as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}');
    // The parser's own rendering quotes the line, which may hold the secret.
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|&byte| byte == b'\n').count() + 1;
        format!("is not valid TOML at line {line}: {}", error.message())
    })?;

    let keys: Vec<_> =
        SETTINGS.iter().map(|setting| setting.name).filter(|&name| name != CONFIG.name).collect();
    let entry = |(key, value): (String, toml::Value)| {
        let name = keys.iter().find(|&&name| name == key);
        let name =
            name.ok_or_else(|| format!("has the unknown key {key:?}; the keys are {}", keys.join(", ")))?;
        let text =
            text_of(value).ok_or_else(|| format!("gives {key} neither a string nor a whole number"))?;
        Ok((*name, text))
    };
    table.into_iter().map(entry).collect()
}

/// The value as a flag would spell it.
fn text_of(value: toml::Value) -> Option<String> {
    match value {
        toml::Value::String(text) => Some(text),
        toml::Value::Integer(number) => Some(number.to_string()),
        toml::Value::Array(items) => {
            Some(items.into_iter().map(text_of).collect::<Option<Vec<_>>>()?.join(","))
        }
        _ => None,
    }
}
