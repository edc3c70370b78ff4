#!/bin/bash
# Succeeds once MongoDB has a user. A new server accepts its first one over loopback only, and the image has no
# client, so this writes the one command in MongoDB's wire format.
set -euo pipefail
# Lengths are in bytes.
export LC_ALL=C

int32() {
    printf '%b' "$(printf '\\x%02x' $(($1 & 255)) $(($1 >> 8 & 255)) $(($1 >> 16 & 255)) $(($1 >> 24)))"
}

# text NAME VALUE
text() {
    printf '\x02%s\0' "$1"
    int32 $((${#2} + 1))
    printf '%s\0' "$2"
}

# Wraps the fields that a command prints.
document() {
    int32 $(($("$@" | wc -c) + 5))
    "$@"
    printf '\0'
}

create_user() {
    text createUser "$MONGODB_USERNAME"
    text pwd "$MONGODB_PASSWORD"
    printf '\x04roles\0'
    document text 0 root
    text "\$db" admin
}

exec 3<>/dev/tcp/127.0.0.1/27017
{
    # Length, request id, id answered, OP_MSG and flags, then the kind of the one section.
    for field in $(($(document create_user | wc -c) + 21)) 1 0 2013 0; do
        int32 "$field"
    done
    printf '\0'
    document create_user
} >&3
length=$(head -c 4 <&3 | od -An -tu4)
reply=$(head -c $((length - 4)) <&3 | tr -cd '[:print:]')

# Once a user exists, the server asks even its loopback for a password.
if [[ $reply == *errmsg* && $reply != *Unauthorized* ]]; then
    echo "MongoDB refuses to create the user of mongo-secret: $reply"
    exit 1
fi
