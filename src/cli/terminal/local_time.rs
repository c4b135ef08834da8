//! Times as a person reads and types them: in the machine's time zone.

use std::time::{SystemTime, UNIX_EPOCH};

use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

/// An offset from UTC is less than a day.
const DAY_SECONDS: i32 = 24 * 3600;
const FORMS: &str =
    "write a span such as 30m or 2d, today, yesterday, or a date such as 2026-12-24";

/// Formats a time as in `2026-12-24 09:30:00`.
pub fn format(time: SystemTime) -> String {
    let time = Timestamp::try_from(time).unwrap_or(Timestamp::MAX);
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// Formats a time as in `09:30:00.250`.
pub fn time_of_day(time: SystemTime) -> String {
    let time = Timestamp::try_from(time).unwrap_or(Timestamp::MAX);
    time.to_zoned_datetime(TimeZone::system()).strftime("%H:%M:%S%.3f").to_string()
}

/// Formats a duration with the digits that matter, as in `4.2 ms` or `12.6 s`.
pub fn duration(milliseconds: f64) -> String {
    match milliseconds {
        ..10.0 => format!("{milliseconds:.1} ms"),
        ..1000.0 => format!("{milliseconds:.0} ms"),
        _ => format!("{:.1} s", milliseconds / 1e3),
    }
}

/// Parses a span back from now, `today`, `yesterday`, or a date with or without its time and zone.
pub fn parse_past(text: &str) -> Result<SystemTime, String> {
    let text = text.trim();
    if let Ok(span) = humantime::parse_duration(text.trim_end_matches("ago")) {
        return Ok(SystemTime::now().checked_sub(span).unwrap_or(UNIX_EPOCH));
    }
    let time = match &*text.to_lowercase() {
        "today" => ZonedDateTime::now().start_of_day().ok(),
        "yesterday" => ZonedDateTime::now().yesterday().and_then(|day| day.start_of_day()).ok(),
        _ => parse_date(text),
    };
    let time = time.and_then(|time| SystemTime::try_from(time).ok());
    time.ok_or_else(|| format!("there is no such time; {FORMS}"))
}

fn parse_date(text: &str) -> Option<ZonedDateTime> {
    // `date` and git put a space before the offset, which ISO 8601 does not have.
    let text = text.replace(" +", "+").replace(" -", "-").replace(" Z", "Z");
    let pieces = Pieces::parse(&text).ok()?;
    let zone = match pieces.to_numeric_offset() {
        Some(offset) if offset.seconds().abs() >= DAY_SECONDS => return None,
        Some(offset) => TimeZone::fixed(offset),
        None => pieces.to_time_zone().ok()?.unwrap_or_else(TimeZone::system),
    };
    let time = pieces.time().unwrap_or(Time::midnight());
    pieces.date().to_datetime(time).to_zoned_datetime(zone).ok()
}
