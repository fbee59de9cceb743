{{- /* While a node is being replaced Nomad may list it twice, which HAProxy would refuse. */ -}}
{{- define "servers" }}
{{- range $id, $found := nomadService "warmcell" | byTag }}{{ with index $found 0 }}
    server {{ $id }} {{ .Address | regexReplaceAll "^(.*:.*)$" "[$1]" }}:{{ .Port }}
{{- end }}{{ end }}
{{- end -}}

global
    fd-hard-limit 65536
    {{ with env "PROXY_USER" }}user {{ . }}{{ end }}

defaults
    mode http
    timeout connect 2s
    timeout check 5s
    timeout http-request 10s
    timeout http-keep-alive 10m
    option idle-close-on-response

    # A cell may be silent for hours, so it is TCP that notices a machine's death.
    timeout client 25h
    timeout server 25h
    option tcpka
    srvtcpka-idle 10s
    srvtcpka-intvl 5s
    srvtcpka-cnt 3

    # A client that hangs up interrupts its cell.
    option abortonclose

    # If a node refuses the connection, another one takes the request, and says why if it must.
    retries 3
    option redispatch 1

    # Always a 503, because E2B's clients take a 502 to mean that their sandbox is gone.
    errorfile 502 {{ env "NOMAD_TASK_DIR" }}/unavailable.http
    errorfile 503 {{ env "NOMAD_TASK_DIR" }}/unavailable.http
    errorfile 504 {{ env "NOMAD_TASK_DIR" }}/unavailable.http

frontend clients
    bind {{ env "PROXY_BIND" }}
    http-request deny if { path_beg /cluster/ }
    http-request del-header Warmcell-Peer

    # An id begins with its node. The last of these that there is counts.
    http-request set-var(txn.node) req.hdr(Warmcell-Node)
    http-request set-var(txn.node) req.hdr(E2b-Sandbox-Id),bytes(0,4)
    http-request set-var(txn.node) path,field(3,/),bytes(0,4) if { path_beg /sandboxes/ }
    http-request set-var(txn.node) path,field(4,/),bytes(0,4) if { path_beg /v1/sessions/ /v2/sandboxes/ /api/kernels/ }

    # Or whichever node got the request would be drained.
    http-request return status 400 content-type application/json string '{"error": {"code": "invalid_request", "message": "that is for one node; give its id in the header Warmcell-Node"}}' if { path /v1/drain /metrics } !{ req.hdr(Warmcell-Node) -m found }

    # If lists took turns with creates, a client with a steady rhythm would always get one node.
    use_backend running if METH_GET !{ path /readyz } !{ var(txn.node) -m found } !{ req.hdr(Mcp-Session-Id) -m found }

    use_backend running if { nbsrv(with_room) eq 0 }
    {{- range $id, $found := nomadService "warmcell" | byTag }}
    use_backend running if { var(txn.node) -m str {{ $id }} } !{ srv_is_up(with_room/{{ $id }}) }
    {{- end }}
    default_backend with_room

# The nodes that are neither draining nor full. All requests for them go this way, so that the one
# with the fewest connections is the one with the fewest running cells and open streams.
backend with_room
    # One that has filled up since its last check refuses a create, and another is tried.
    acl creates path /v1/sessions /v1/execute /sandboxes /v2/sandboxes /api/kernels
    retry-on conn-failure 503
    http-request wait-for-body time 10s if METH_POST creates
    http-request disable-l7-retry if !METH_POST || !creates || { var(txn.node) -m found }

    balance leastconn
    use-server %[var(txn.node)] if { var(txn.node) -m found }
    use-server %[req.hdr(Mcp-Session-Id),bytes(0,4)] if { req.hdr(Mcp-Session-Id) -m found }

    option httpchk
    http-check send meth GET uri /readyz ver HTTP/1.1 hdr Host localhost
    default-server check inter 1s fall 1 rise 1
    {{- template "servers" }}

backend running
    balance roundrobin
    use-server %[var(txn.node)] if { var(txn.node) -m found }
    option httpchk
    http-check send meth GET uri /healthz ver HTTP/1.1 hdr Host localhost
    default-server check inter 1s fall 2 rise 1
    {{- template "servers" }}
