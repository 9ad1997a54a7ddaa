# shellcheck shell=bash
# Real servers on loopback, for a script that has these functions after its prelude. All end when the script does.

declare -A SERVER_PIDS
# They keep their own files outside the working directory.
SERVERS=$HOME/servers
mkdir -p "$SERVERS"
trap 'kill -9 "${SERVER_PIDS[@]}" 2> /dev/null || true' EXIT

# start NAME COMMAND...: runs a server in the background.
start() {
    "${@:2}" > "$SERVERS/$1.out" 2>&1 &
    SERVER_PIDS[$1]=$!
    disown
}

# stop NAME: ends that server outright.
stop() {
    kill_and_wait "${SERVER_PIDS[$1]}"
    unset "SERVER_PIDS[$1]"
}

# free_port: prints a port that nothing listens on. It lies below those that the kernel gives to other sockets.
free_port() {
    local port
    until port=$((10000 + SRANDOM % 20000)) && ! (: < "/dev/tcp/127.0.0.1/$port") 2> /dev/null; do
        continue
    done
    echo $port
}

# publish FILE...: puts these files where nginx serves them, with a time that is safely past.
publish() {
    mkdir -p www
    cp -- "$@" www
    (cd www && touch -d "@$((1700000000 + SRANDOM % 10000000))" -- "${@##*/}")
}

# start_nginx: serves ./www at $HTTP and at $HTTPS, whose certificate is from the authority in $AUTHORITY.
# Below /private/ it wants the user `me` with the password `pass/word`, and below /token/ a bearer token.
start_nginx() {
    local dir=$SERVERS/nginx
    local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
    mkdir -p www "$dir"
    NGINX_PORT=$(free_port)
    HTTP=http://127.0.0.1:$NGINX_PORT
    HTTPS=https://127.0.0.1:$(free_port)
    AUTHORITY=$dir/authority.pem
    openssl req -x509 "${key[@]}" -subj /CN=authority -keyout "$dir/authority.key" -out "$AUTHORITY" 2> /dev/null
    openssl req -x509 "${key[@]}" -subj /CN=server -keyout "$dir/server.key" -out "$dir/server.pem" \
        -CA "$AUTHORITY" -CAkey "$dir/authority.key" \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2> /dev/null
    echo 'me:{PLAIN}pass/word' > "$dir/passwords"
    cat > "$dir/nginx.conf" <<END
daemon off;
master_process off;
pid $dir/pid;
events {}
http {
    access_log off;
    $(for use in client_body proxy fastcgi uwsgi scgi; do echo "${use}_temp_path $dir;"; done)
    server {
        listen ${HTTP#*//};
        listen ${HTTPS#*//} ssl;
        ssl_certificate $dir/server.pem;
        ssl_certificate_key $dir/server.key;
        root $PWD/www;
        location /private/ { alias $PWD/www/; auth_basic here; auth_basic_user_file $dir/passwords; }
        location /token/ { alias $PWD/www/; if (\$http_authorization != "Bearer secret-token") { return 403; } }
        location /down/ { return 302 $HTTP/a.tar; }
        location /loop/ { return 302 /loop/; }
    }
}
END
    restart_nginx
}

# restart_nginx: starts it again, at the same addresses.
restart_nginx() {
    start nginx env PATH="$PATH:/usr/sbin" nginx -e stderr -c "$SERVERS/nginx/nginx.conf"
    soon curl -s "$HTTP"
}

# start_minio: starts MinIO with the bucket `bucket`, and sets the variables of the AWS tools for it.
start_minio() {
    MINIO_PORT=$(free_port)
    MINIO=http://127.0.0.1:$MINIO_PORT
    export AWS_ENDPOINT_URL=$MINIO AWS_ACCESS_KEY_ID=dummy-key-id AWS_SECRET_ACCESS_KEY=dummy-secret-key
    start minio env MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY \
        MINIO_SITE_REGION=eu-west-1 MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off \
        minio server --quiet --address "127.0.0.1:$MINIO_PORT" "$SERVERS/minio"
    soon s3 PUT bucket
}

# s3 METHOD PATH [OPTION...]: asks MinIO directly, with curl. The path must be encoded.
s3() {
    curl -fsS -X "$1" --aws-sigv4 aws:amz:eu-west-1:s3 --user dummy-key-id:dummy-secret-key \
        -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "${@:3}" "$MINIO/$2"
}

# encoded NAME: prints it as a part of a URL.
encoded() {
    python3 -c 'import sys, urllib.parse; print(urllib.parse.quote(sys.argv[1]))' "$1"
}

# upload FILE...: puts these files in the bucket, each under its own name.
upload() {
    local file
    for file; do
        s3 PUT "bucket/$(encoded "$file")" --upload-file "$file"
    done
}

# unfinished_uploads: prints how many uploads to the bucket have been neither completed nor aborted.
unfinished_uploads() {
    s3 GET 'bucket?uploads=' | { grep -o '<UploadId>' || true; } | wc -l
}

# start_relay PORT [NAME]: starts relay.py before the server at that port, and sets $RELAY to its address.
start_relay() {
    local dir=$SERVERS/${2:-relay}
    mkdir "$dir"
    touch "$dir/fault" "$dir/log"
    start "${2:-relay}" python3 "$HOME/relay.py" "$1" "$dir"
    soon test -s "$dir/port"
    # shellcheck disable=SC2034
    RELAY=http://127.0.0.1:$(cat "$dir/port")
}

# fault [KIND [EVERY [PATTERN]]]: tells the relay which fault to commit from now on, if any.
fault() {
    echo "$*" > "$SERVERS/relay/fault.new"
    mv "$SERVERS/relay/fault.new" "$SERVERS/relay/fault"
}

# counted COMMAND...: runs it, and sets FETCHED, REQUESTS and MOST_IN_FLIGHT to what the relay has seen meanwhile.
counted() {
    : > "$SERVERS/relay/log"
    "$@"
    # shellcheck disable=SC2034
    read -r FETCHED REQUESTS MOST_IN_FLIGHT < <(
        awk '{ bytes += $1; if ($2 > most) most = $2 } END { print bytes + 0, NR, most + 0 }' "$SERVERS/relay/log"
    )
}

# below NUMBER LIMIT: the number must be less than the limit.
below() {
    if [ "$1" -ge "$2" ]; then
        echo "$1 is not below $2" >&2
        return 1
    fi
}

# noise FILE BYTES: writes that many bytes that do not compress, and that depend only on the file's name.
noise() {
    python3 - "$@" <<'END'
import random, sys
open(sys.argv[1], "wb").write(random.Random(sys.argv[1]).randbytes(int(sys.argv[2])))
END
}

# wide_tree DIR MEGABYTES: makes a tree of ten files for each megabyte, 0/0 and so on, that do not compress.
wide_tree() {
    python3 - "$@" <<'END'
import os, random, sys
for number in range(10 * int(sys.argv[2])):
    os.makedirs(f"{sys.argv[1]}/{number // 10}", exist_ok=True)
    with open(f"{sys.argv[1]}/{number // 10}/{number % 10}", "wb") as file:
        file.write(random.Random(number).randbytes(100_000))
END
}
