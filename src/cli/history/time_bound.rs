//! The values of `--since` and `--until`.

use std::{ops::RangeInclusive, str::FromStr};

use anyhow::ensure;
use jiff::{SignedDuration, Timestamp, civil, tz::Offset};
use rules::{policy::value::Period, text};

#[derive(Clone, Copy, Debug)]
pub(super) enum TimeBound {
    BeforeNow(SignedDuration),
    /// A whole day in UTC, the zone of the output.
    Day(civil::Date),
    Instant(Timestamp),
}

impl FromStr for TimeBound {
    type Err = String;

    fn from_str(input: &str) -> Result<Self, String> {
        let text = input.trim();
        if let Ok(Period(duration)) = text.parse() {
            return Ok(Self::BeforeNow(duration));
        }
        if let Ok(time) = text.parse() {
            return Ok(Self::Instant(time));
        }
        match jiff::fmt::temporal::Pieces::parse(text).map(|pieces| (pieces.date(), pieces.time()))
        {
            Ok((date, None)) => Ok(Self::Day(date)),
            Ok((date, Some(time))) => Ok(Self::Instant(convert_from_utc(date.to_datetime(time)))),
            Err(_) => Err(format!(
                "invalid time {}: expected a duration such as 12h or 7d, a date such as \
                 2027-01-31, or a time such as 2027-01-31T18:00:00Z",
                text::quote_text(input)
            )),
        }
    }
}

/// Saturates, because the last day of the year 9999 is partly out of range.
fn convert_from_utc(time: civil::DateTime) -> Timestamp {
    Offset::UTC
        .to_timestamp(time)
        .unwrap_or(if time.year() < 0 {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        })
}

impl TimeBound {
    /// `time_of_day` applies to a date.
    fn to_timestamp(self, now: Timestamp, time_of_day: civil::Time) -> Timestamp {
        match self {
            Self::BeforeNow(duration) => now.checked_sub(duration).unwrap_or(Timestamp::MIN),
            Self::Day(date) => convert_from_utc(date.to_datetime(time_of_day)),
            Self::Instant(time) => time,
        }
    }
}

pub(super) fn resolve_period(
    since: Option<TimeBound>,
    until: Option<TimeBound>,
    now: Timestamp,
) -> anyhow::Result<RangeInclusive<Timestamp>> {
    let start = since.map_or(Timestamp::MIN, |bound| {
        bound.to_timestamp(now, civil::Time::MIN)
    });
    let end = until.map_or(Timestamp::MAX, |bound| {
        bound.to_timestamp(now, civil::Time::MAX)
    });
    ensure!(
        start <= end,
        "--since ({start:.0}) is after --until ({end:.0})"
    );
    Ok(start..=end)
}
