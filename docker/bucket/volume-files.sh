# shellcheck shell=bash
# Guards SeaweedFS's volumes: NAME.dat holds the objects' bytes, and NAME.idx says where.
# A compaction writes NAME.cpd and NAME.cpx, and renames them in that order.

links=${data:?}.links

# SeaweedFS 4.18 deletes a volume after a single I/O error. A second link to each file keeps the data.
link_volume_files() {
    local file
    for file in "$data"/*.{dat,idx}; do
        [[ $file -ef $links/${file##*/} ]] || ln --force "$file" "$links/" || true
    done
}

has_lost_volume_files() {
    local link
    for link in "$links"/*.{dat,idx}; do
        [[ -e $data/${link##*/} ]] || return 0
    done
    return 1
}

# An entry of the index has 16 bytes, and ends with the size -1 for a deletion.
has_deletions() { od --address-radix=n --width=16 --format=x4 "$@" </dev/null | grep 'ffffffff$' >/dev/null; }

# A restart would interrupt the user who is still deleting.
has_settled_deletions() { [[ -z $(find "$data" -name '*.idx' -newermt '10 seconds ago') ]] && has_deletions "$data"/*.idx; }

# on_volume COMMAND VOLUME ARGUMENT...: a volume's name is its bucket's and its number, or only its number.
on_volume() {
    local name=${2##*/} bucket=''
    [[ $name != *_* ]] || bucket=${name%_*}
    weed -logtostderr=true "$1" -collection="$bucket" -volumeId="${name##*_}" "${@:3}"
}

compact() {
    if on_volume compact "$1" -dir="$data" -method=index; then
        mv "$1.cpd" "$1.dat"
        mv "$1.cpx" "$1.idx"
    else
        say "cannot compact $1.dat, which stays as it is"
    fi
    rm -f "$1".{cpx,cpd,sdx}
    link_volume_files
}

# SeaweedFS must not be running.
mend_volume_files() {
    local file volume
    mkdir -p "$links"
    for file in "$links"/*.{dat,idx}; do
        [[ -e $data/${file##*/} ]] || ln --verbose "$file" "$data/"
    done
    for file in "$data"/*.dat; do
        volume=${file%.dat}
        if [[ -e $volume.cpx && ! -e $volume.cpd ]]; then
            # It was killed between the two renames, so the index is that of the old data.
            on_volume fix "$volume" "$data"
            compact "$volume"
        # SeaweedFS leaves NAME.sdx where it has found half a write, and then takes no deletion in that volume.
        elif [[ -e $volume.sdx ]] || { is_full && has_deletions "$volume.idx"; }; then
            compact "$volume"
        fi
        rm -f "$volume".{cpx,cpd}
    done
    link_volume_files
}
