#!/usr/bin/env bash
# Creates the development overlay's two Secrets with random values. Fails if they exist, because MySQL keeps the
# password that it was initialized with.
set -euo pipefail

random() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }
create() { kubectl --namespace doorbuster create secret generic "$1" --from-env-file /dev/stdin; }

redis_password=$(random)
mysql_password=$(random)

create doorbuster-stores <<END
redis-password=$redis_password
mysql-password=$mysql_password
mysql-root-password=$(random)
END

create doorbuster <<END
DOORBUSTER_REDIS__URL=redis://:$redis_password@redis:6379
DOORBUSTER_MYSQL__URL=mysql://doorbuster:$mysql_password@mysql:3306/doorbuster
DOORBUSTER_AUTH__BUYER_SECRET=$(random)
DOORBUSTER_AUTH__ADMIN_KEY=$(random)
END
