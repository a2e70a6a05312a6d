//! What failed, and when.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use quillon_core::Reason;
use serde::{Deserialize, Serialize};

use super::Archive;
use crate::entry::time_of;
use crate::store::Query;
use crate::{Filter, QueueError};

/// A histogram has at most about this many buckets.
const BUCKETS: i64 = 100;
const DAY: i64 = 86_400;
const ROUND_SECONDS: [i64; 9] = [1, 5, 15, 60, 300, 900, 3_600, 21_600, DAY];

/// A summary of the letters that match a filter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// How many match.
    pub total: u64,
    /// Their counts by recipient, type and reason, largest first.
    pub groups: Vec<Group>,
    /// The width of a bucket, a round time that gives about a hundred at most.
    pub bucket_seconds: i64,
    /// Their counts over time, from the oldest to the newest, empty buckets included.
    pub histogram: Vec<Bucket>,
}

/// The letters that share a recipient, type and reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// The actor that they did not reach.
    pub recipient: String,
    /// Their type.
    pub message_type: String,
    /// Why they failed.
    pub reason: Reason,
    /// How many there are.
    pub count: u64,
}

/// The letters that first failed in one stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    /// When the stretch begins.
    pub start: Timestamp,
    /// How many there are.
    pub count: u64,
}

impl Archive {
    /// Summarizes every match, whatever the filter's limit.
    pub async fn stats(&self, filter: Filter) -> Result<Stats, QueueError> {
        let query = self.query(&filter).await?;
        let end = async |oldest_first| {
            self.store
                .span(&Query {
                    oldest_first,
                    limit: Some(1),
                    ..query.clone()
                })
                .await
        };
        let (Some(oldest), Some(newest)) = (end(true).await?, end(false).await?) else {
            return Ok(Stats {
                bucket_seconds: 1,
                ..Stats::default()
            });
        };
        let least =
            (time_of(newest.last).as_second() - time_of(oldest.first).as_second()) / BUCKETS;
        let round = ROUND_SECONDS.into_iter().find(|&seconds| seconds > least);
        let bucket_seconds = round.unwrap_or((least / DAY + 1) * DAY);

        let query = Query {
            from: oldest.first,
            to: newest.last,
            ..query
        };
        let (mut groups, mut buckets) = (BTreeMap::new(), BTreeMap::new());
        for tally in self.store.tally(&query, bucket_seconds * 1_000).await? {
            *buckets.entry(tally.slice.as_second()).or_insert(0) += tally.count;
            let key = (tally.recipient, tally.message_type, tally.reason.as_str());
            groups.entry(key).or_insert((tally.reason, 0)).1 += tally.count;
        }
        let mut groups: Vec<_> = groups
            .into_iter()
            .map(|((recipient, message_type, _), (reason, count))| Group {
                recipient,
                message_type,
                reason,
                count,
            })
            .collect();
        groups.sort_by_key(|group| Reverse(group.count));

        let first = time_of(oldest.first).as_second() / bucket_seconds * bucket_seconds;
        let histogram = (first..=time_of(newest.last).as_second())
            .step_by(bucket_seconds as usize)
            .map(|second| Bucket {
                start: Timestamp::from_second(second).unwrap_or_default(),
                count: buckets.get(&second).copied().unwrap_or(0),
            })
            .collect();
        Ok(Stats {
            total: groups.iter().map(|group| group.count).sum(),
            groups,
            bucket_seconds,
            histogram,
        })
    }
}
