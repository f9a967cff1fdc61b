#!/usr/bin/env bash
# Usage: drain_on_notice.sh HEAD:PORT
# Waits for EC2's notice that this spot machine will be taken back, and passes it on to Ray.
set -u
# `ray drain-node` finds its own node by a ray.init(), which reads this and not --address.
export RAY_ADDRESS=${1:?give the address of the Ray head}
metadata=http://169.254.169.254/latest

ask() {
    curl --silent --fail --noproxy '*' --max-time 2 "$@"
}

# Prints the seconds left. Fails while there is no notice, which EC2 says with a 404.
seconds_left() {
    local token notice left end
    token=$(ask -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$metadata/api/token") &&
        notice=$(ask -H "X-aws-ec2-metadata-token: $token" \
            "$metadata/meta-data/spot/instance-action") || return 1
    left=100  # if the time is unreadable: EC2's two minutes, less our delay
    if [[ $notice =~ \"time\"[^\"]*\"([^\"]+)\" ]] && end=$(date -d "${BASH_REMATCH[1]}" +%s); then
        left=$((end - $(date +%s)))
    fi
    echo $((left > 0 ? left : 0))
}

until left=$(seconds_left) &&
    ray drain-node --address "$RAY_ADDRESS" --reason DRAIN_NODE_REASON_PREEMPTION \
        --reason-message 'EC2 spot interruption' --deadline-remaining-seconds "$left"; do
    sleep 5
done
echo "draining, with $left s left"
