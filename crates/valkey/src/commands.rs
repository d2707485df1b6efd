//! The server's commands, in Valkey's words.

use mcp_sansio_driver::cluster::{Command, Report};
use redis::{Connection, RedisResult, Value, from_redis_value};

/// The arguments are the prefix, whether absence will do, the lifetime and the value, if any.
const SWAP: &str = "\
local old = redis.call('GET', KEYS[1])
if old and old:sub(1, #ARGV[1]) ~= ARGV[1] or not old and ARGV[2] == '0' then return 0 end
if ARGV[4] then redis.call('SET', KEYS[1], ARGV[4], 'PX', ARGV[3]) else redis.call('DEL', KEYS[1]) end
return 1";

/// A hundred years. Valkey refuses a lifetime that overflows its clock.
const LONGEST_MILLIS: u128 = 100 * 365 * 24 * 3600 * 1000;

/// The names of keys and channels. They are part of the stored format.
pub(crate) struct Names {
    pub(crate) prefix: String,
    /// Channels span all databases, so their names have this in them.
    pub(crate) database: i64,
}

impl Names {
    pub(crate) fn everyone(&self) -> String {
        format!("{}:{}:all", self.prefix, self.database)
    }

    pub(crate) fn node(&self, node: u64) -> String {
        format!("{}:{}:node:{node:016x}", self.prefix, self.database)
    }

    fn record(&self, key: &str) -> String {
        format!("{}:session:{key}", self.prefix)
    }
}

/// Runs `commands` in one round trip.
pub(crate) fn run(
    connection: &mut Connection,
    names: &Names,
    commands: &[Command],
) -> RedisResult<Vec<Report>> {
    let mut pipeline = redis::pipe();
    for command in commands {
        match command {
            Command::Broadcast(message) => pipeline.publish(names.everyone(), &message[..]),
            Command::Send { node, message } => pipeline.publish(names.node(*node), &message[..]),
            Command::Read { key, .. } => pipeline.get(names.record(key)),
            Command::Swap { key, prefix, or_absent, value, time_to_live, .. } => pipeline
                .cmd("EVAL")
                .arg((SWAP, 1, names.record(key), &prefix[..], u8::from(*or_absent)))
                .arg(time_to_live.as_millis().clamp(1, LONGEST_MILLIS) as u64)
                .arg(value.as_deref()),
        };
    }
    let mut reports = Vec::new();
    for (command, reply) in commands.iter().zip(pipeline.query::<Vec<Value>>(connection)?) {
        match *command {
            Command::Broadcast(_) | Command::Send { .. } => {}
            Command::Read { ticket, .. } => {
                let value: Option<Vec<u8>> = from_redis_value(reply)?;
                reports.push(Report::Read { ticket, value: value.map(Into::into) });
            }
            Command::Swap { ticket, .. } => {
                reports.push(Report::Swapped { ticket, done: from_redis_value(reply)? })
            }
        }
    }
    Ok(reports)
}

/// Fails on a server that is loading, read-only or full, or that does not let us run scripts.
pub(crate) fn probe(connection: &mut Connection, names: &Names) -> RedisResult<()> {
    redis::cmd("EVAL").arg((SWAP, 1, names.record("probe"), "", 1, 1, "")).exec(connection)
}

#[cfg(test)]
mod tests {
    use super::Names;

    /// Replicas of different versions find each other, and their records, under these.
    #[test]
    fn the_names_of_format_1_stay() {
        let names = Names { prefix: "shop".into(), database: 2 };
        assert_eq!(names.everyone(), "shop:2:all");
        assert_eq!(names.node(0xab), "shop:2:node:00000000000000ab");
        assert_eq!(names.record("1-ff"), "shop:session:1-ff");
    }
}
