//! Platforms, spelled and matched as in containerd.

use serde::Deserialize;
use std::fmt;

/// What an image runs on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Platform {
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
}

/// An architecture's usual name, and a version that counts up: `(8, 2)` for `v8.2`.
type Processor = (String, Option<(u32, u32)>);

impl Platform {
    /// From `os/architecture[/variant]`. The system defaults to Linux, and the processor to this machine's.
    pub fn parse(text: &str) -> Platform {
        let mut parts = text.splitn(3, '/').map(String::from);
        let first = parts.next();
        let second = parts.next();
        let variant = parts.next();
        let is_system = matches!(&*text.to_lowercase(), "linux" | "windows" | "darwin" | "macos" | "freebsd");
        match second {
            Some(_) => Platform { os: first, architecture: second, variant },
            None if is_system => Platform { os: first, architecture: Some(std::env::consts::ARCH.into()), variant },
            None => Platform { os: None, architecture: first, variant },
        }
    }

    fn system(&self) -> String {
        match &*self.os.as_deref().unwrap_or_default().to_lowercase() {
            "" => "linux".into(),
            "macos" => "darwin".into(),
            other => other.into(),
        }
    }

    fn processor(&self) -> Processor {
        let architecture = self.architecture.as_deref().unwrap_or_default().to_lowercase();
        let variant = self.variant.as_deref().unwrap_or_default().to_lowercase();
        let (name, usual_variant) = match &*architecture {
            "i386" | "386" => return ("386".into(), None),
            "amd64" | "x86_64" | "x86-64" => ("amd64", "v1"),
            "arm64" | "aarch64" => ("arm64", "v8"),
            "arm" | "armhf" => ("arm", "v7"),
            "armel" => ("arm", "v6"),
            _ => return (format!("{architecture}/{variant}"), None),
        };
        let number = if variant.is_empty() { usual_variant } else { &variant }.trim_start_matches('v');
        let (major, minor) = number.split_once('.').unwrap_or((number, "0"));
        match major.parse().ok().zip(minor.parse().ok()) {
            Some(version) => (name.into(), Some(version)),
            None => (format!("{name}/{variant}"), None),
        }
    }

    /// How well an image for `offered` suits this platform; more is better. `None` if it would not run.
    ///
    /// A processor runs what is made for an earlier version of itself and, failing that, for its 32-bit forerunner.
    pub fn suitability(&self, offered: &Platform) -> Option<impl Ord + use<>> {
        let (name, version) = self.processor();
        let (offered_name, offered_version) = offered.processor();
        let is_same = name == offered_name;
        let runs = match (&*name, version, offered_version) {
            _ if self.system() != offered.system() => false,
            // Armv9.0 has what Armv8.5 does, and no more of the 8s.
            ("arm64", Some((9, minor)), Some((8, offered_minor))) if is_same => {
                offered_minor <= minor.saturating_add(5)
            }
            _ if is_same => offered_version <= version,
            _ => matches!((&*name, &*offered_name), ("amd64", "386") | ("arm64", "arm")),
        };
        runs.then_some((is_same, offered_version))
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.system(), self.architecture.as_deref().unwrap_or_default())?;
        match self.variant.as_deref() {
            None | Some("") => Ok(()),
            Some(variant) => write!(f, "/{variant}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Platform;

    fn best<'a>(wanted: &str, offered: &[&'a str]) -> Option<&'a str> {
        let suitability = |offer: &str| Platform::parse(wanted).suitability(&Platform::parse(offer));
        offered.iter().copied().filter(|offer| suitability(offer).is_some()).max_by_key(|offer| suitability(offer))
    }

    #[test]
    fn the_newest_version_that_runs_is_the_best() {
        let offered = ["linux/386", "linux/amd64", "linux/amd64/v2", "linux/arm/v6", "linux/arm64/v8", "linux/s390x"];
        for (wanted, expected) in [
            ("linux/amd64", Some("linux/amd64")),
            ("Linux/x86_64/v1", Some("linux/amd64")),
            ("linux/amd64/v3", Some("linux/amd64/v2")),
            ("linux/i386", Some("linux/386")),
            ("aarch64", Some("linux/arm64/v8")),
            ("linux/arm64/v9", Some("linux/arm64/v8")),
            ("linux/arm", Some("linux/arm/v6")),
            ("linux/s390x", Some("linux/s390x")),
            ("linux/arm/v5", None),
            ("windows/amd64", None),
        ] {
            assert_eq!(best(wanted, &offered), expected, "{wanted}");
        }
        assert_eq!(best("linux/amd64", &["linux/amd64/v2", "linux/386"]), Some("linux/386"));
    }
}
