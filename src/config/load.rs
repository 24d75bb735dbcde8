//! Layers the defaults, a file and the variables. Errors name the setting and never quote a secret.

use std::{env, fs, path::Path};

use config::{Config, ConfigError, File, FileFormat};

use super::Settings;

const DEFAULTS: &str = include_str!("../../config/default.toml");

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("settings file {path}: {reason}")]
    File { path: String, reason: String },
    #[error("setting {key}: {reason}")]
    Setting { key: String, reason: String },
}

impl SettingsError {
    pub(super) fn setting(key: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Setting { key: key.into(), reason: reason.into() }
    }
}

impl Settings {
    /// The defaults, overridden by `file`, overridden by this process's variables.
    pub fn load(file: Option<&Path>) -> Result<Self, SettingsError> {
        let text = file.map(read).transpose()?.unwrap_or_default();
        let mut variables = Vec::new();
        for (name, value) in env::vars_os() {
            if let Some(name) = name.to_str().filter(|name| key_of(name).is_some()) {
                let value = value.into_string().map_err(|_| SettingsError::setting(name, "is not UTF-8 text"))?;
                variables.push((name.to_owned(), value));
            }
        }
        Self::from_layers(&text, &variables)
    }

    /// The defaults, overridden by TOML text, overridden by the given variables.
    pub fn from_layers(toml: &str, variables: &[(String, String)]) -> Result<Self, SettingsError> {
        let mut layers = Config::builder()
            .add_source(File::from_str(DEFAULTS, FileFormat::Toml))
            .add_source(File::from_str(toml, FileFormat::Toml));
        let overrides: Vec<_> =
            variables.iter().filter_map(|(name, value)| Some((key_of(name)?, name, value))).collect();
        for (key, name, value) in &overrides {
            layers = layers
                .set_override(key, value.as_str())
                .map_err(|_| SettingsError::setting(*name, "is not of the form DOORBUSTER_<SECTION>__<KEY>"))?;
        }
        let merged = layers.build().map_err(|error| SettingsError::setting("file", reason(&error)))?;
        serde_path_to_error::deserialize::<_, Self>(merged)
            .map_err(|error| SettingsError::setting(error.path().to_string(), reason(error.inner())))
            .and_then(|settings| settings.check().map(|()| settings))
            .map_err(|mut error| {
                if let SettingsError::Setting { key, .. } = &mut error
                    && let Some((_, name, _)) = overrides.iter().find(|(set, ..)| set.starts_with(key.as_str()))
                {
                    *key = format!("{key} (from {name})");
                }
                error
            })
    }
}

/// Kubernetes injects `DOORBUSTER_PORT` and the like for a Service of that name, and the operator's commands read
/// `DOORBUSTER_URL` and `DOORBUSTER_KEY`. None has a `__`, so none is taken for a misspelt setting.
fn key_of(variable: &str) -> Option<String> {
    let name = variable.strip_prefix("DOORBUSTER_")?.to_ascii_lowercase();
    let (section, rest) = name.split_once("__")?;
    Some(rest.split("__").fold(section.to_owned(), |key, part| match part.parse::<u8>() {
        Ok(index) => format!("{key}[{index}]"),
        Err(_) => format!("{key}.{part}"),
    }))
}

fn read(path: &Path) -> Result<String, SettingsError> {
    let failed = |reason| SettingsError::File { path: path.display().to_string(), reason };
    let text = fs::read_to_string(path).map_err(|error| failed(error.to_string()))?;
    // The parser's own report quotes the line, which may hold a secret.
    if let Err(error) = text.parse::<toml::Table>() {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = before.split(|&byte| byte == b'\n').count();
        return Err(failed(format!("line {line}: {}", error.message())));
    }
    Ok(text)
}

fn reason(error: &ConfigError) -> String {
    match error {
        ConfigError::At { error, .. } => reason(error),
        ConfigError::Type { expected, .. } => format!("expected {expected}"),
        other => other.to_string(),
    }
}
