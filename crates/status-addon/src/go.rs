//! Flag values as Go's `pflag` prints them after parsing.

use anyhow::{Context, ensure};
use ocm_core::jiff::SignedDuration;

/// Go reads the base from the prefix, so `010` is 8.
pub fn int(text: &str) -> anyhow::Result<String> {
    let digits = text.trim_start_matches(['+', '-']);
    let sign = text.strip_suffix(digits).unwrap_or_default();
    let (radix, digits) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .filter_map(|(prefix, radix)| Some((radix, digits.strip_prefix(prefix)?)))
        .find(|(_, digits)| !digits.is_empty())
        .unwrap_or((10, digits));
    Ok(i64::from_str_radix(&format!("{sign}{digits}"), radix)?.to_string())
}

/// `strconv.FormatFloat` with `'g'` and the shortest digits.
pub fn float(text: &str) -> anyhow::Result<String> {
    let number: f64 = text.parse()?;
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e').context("it must be finite")?;
    Ok(match exponent.parse()? {
        -4..6 => number.to_string(),
        exponent => format!("{digits}e{exponent:+03}"),
    })
}

/// `time.Duration.String`.
pub fn duration(text: &str) -> anyhow::Result<String> {
    let parsed: SignedDuration = if text == "0" {
        SignedDuration::ZERO
    } else {
        text.parse()?
    };
    ensure!(!parsed.is_negative(), "it cannot be negative");
    let duration = parsed.unsigned_abs();
    let (hours, minutes) = (duration.as_secs() / 3600, duration.as_secs() / 60 % 60);
    let fraction = format!(".{:09}", duration.subsec_nanos());
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    let seconds = format!("{}{fraction}s", duration.as_secs() % 60);
    Ok(match (hours, minutes) {
        // Below a minute, Rust and Go choose the same units and digits.
        (0, 0) if !duration.is_zero() => format!("{duration:?}"),
        (0, 0) => seconds,
        (0, _) => format!("{minutes}m{seconds}"),
        _ => format!("{hours}h{minutes}m{seconds}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_decimal() {
        for (text, printed) in [
            ("0", "0"),
            ("+10", "10"),
            ("-1", "-1"),
            ("010", "8"),
            ("0x10", "16"),
        ] {
            assert_eq!(int(text).unwrap(), printed);
        }
        for text in ["", "--1", "09", "0x", "1e3"] {
            assert!(int(text).is_err(), "{text}");
        }
    }

    #[test]
    fn floats_are_shortest_with_gos_exponents() {
        for (text, printed) in [
            ("5.0", "5"),
            ("0", "0"),
            ("-2.50", "-2.5"),
            ("999999", "999999"),
            ("1000000", "1e+06"),
            ("1234567", "1.234567e+06"),
            ("0.0001", "0.0001"),
            ("0.00001", "1e-05"),
        ] {
            assert_eq!(float(text).unwrap(), printed);
        }
        assert!(float("inf").is_err());
    }

    #[test]
    fn durations_have_every_unit_below_their_largest() {
        for (text, printed) in [
            ("0", "0s"),
            ("5s", "5s"),
            ("10s", "10s"),
            ("60s", "1m0s"),
            ("1m0.5s", "1m0.5s"),
            ("1.5h", "1h30m0s"),
            ("2500ms", "2.5s"),
            ("0.5s", "500ms"),
            ("1500ns", "1.5µs"),
        ] {
            assert_eq!(duration(text).unwrap(), printed);
        }
        assert!(duration("-1s").is_err());
    }
}
