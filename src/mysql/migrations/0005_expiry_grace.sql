-- One row for the fleet. Every replica advances `heartbeat_at_ms`, so a gap in it is a period without writes, in which
-- payment notifications were rejected. No order expires before `ends_at_ms`. Both are by MySQL's clock.
CREATE TABLE IF NOT EXISTS expiry_grace (
    id TINYINT NOT NULL PRIMARY KEY,
    heartbeat_at_ms BIGINT NOT NULL,
    ends_at_ms BIGINT NOT NULL
) ENGINE = InnoDB;

INSERT IGNORE INTO expiry_grace VALUES (1, 0, 0);
