# One server on each Nomad client that has `meta { warmcell_node = "0001" }`, with an id of its own.
# It needs the variable nomad/jobs/warmcell: `token`, the admin key, and `nodes`, the ids of all
# members with spaces between. It may have `metrics_token` too. See docs/scaling.md.

variable "command" {
  description = "The server and its flags, which must be the same on every node."
  type        = list(string)
  default     = ["/usr/bin/warmcell", "serve", "--config", "/etc/warmcell/warmcell.conf"]
}

variable "state_dir" {
  description = "Outside the allocation, which Nomad deletes."
  default     = "/var/lib/warmcell"
}

variable "memory_mb" {
  description = "For the server and all of its sessions."
  default     = 8192
}

variable "cpu_mhz" {
  description = "A weight against Nomad's other jobs, and no ceiling."
  default     = 2000
}

locals {
  launch = <<-END
    WARMCELL_TOKEN=$(cat secrets/token) WARMCELL_METRICS_TOKEN=$(cat secrets/metrics_token) exec "$@"
  END
}

job "warmcell" {
  type = "system"

  constraint {
    attribute = "${meta.warmcell_node}"
    operator  = "regexp"
    value     = "^[0-9a-f]{4}$"
  }

  update {
    max_parallel     = 1
    min_healthy_time = "2s"
  }

  group "node" {
    # Plain HTTP, with clients' keys in it. The client's network_interface must be a private one.
    network {
      port "http" {}
    }

    service {
      name     = "warmcell"
      provider = "nomad"
      port     = "http"
      tags     = ["${meta.warmcell_node}"]

      check {
        type     = "http"
        path     = "/healthz"
        interval = "2s"
        timeout  = "2s"
      }
    }

    # Its sessions can run nowhere else, so Nomad never gives up on it.
    restart {
      mode     = "delay"
      delay    = "1s"
      attempts = 10
      interval = "1m"
    }

    task "server" {
      # The server makes namespaces and cgroups itself, and gives up root.
      driver = "raw_exec"

      # Time to pause every session. The client's max_kill_timeout must allow it.
      kill_signal  = "SIGTERM"
      kill_timeout = "10m"

      # Nomad's own `env` would keep an old key through a restart, or restart every node at once.
      config {
        command = "/bin/sh"
        args = concat(["-c", local.launch, "sh"], var.command, [
          "--listen", "${NOMAD_ADDR_http}",
          "--state-dir", var.state_dir,
          "--node", "${meta.warmcell_node}",
          "--cluster", "${NOMAD_TASK_DIR}/nodes",
        ])
      }

      template {
        destination = "local/nodes"
        change_mode = "noop"
        data        = <<-END
          {{- with nomadVar "nomad/jobs/warmcell" }}
          {{- range $id := .nodes.Value | split " " }}
          {{- $url := "" }}
          {{- range nomadService "warmcell" }}
          {{- $host := .Address | regexReplaceAll "^(.*:.*)$" "[$1]" }}
          {{- if .Tags | contains $id }}{{ $url = printf "http://%s:%d" $host .Port }}{{ end }}
          {{- end }}
          {{ $id }} {{ $url }}
          {{- end }}
          {{- end }}
        END

        wait {
          min = "100ms"
          max = "1s"
        }
      }

      template {
        destination = "secrets/token"
        change_mode = "noop"
        perms       = "600"
        data        = "{{ with nomadVar \"nomad/jobs/warmcell\" }}{{ .token }}{{ end }}"

        wait {
          min = "100ms"
          max = "1s"
        }
      }

      # Empty, which is none, if the variable lacks it.
      template {
        destination = "secrets/metrics_token"
        change_mode = "noop"
        perms       = "600"
        data        = <<-END
          {{ with nomadVar "nomad/jobs/warmcell" }}{{ (index . "metrics_token").Value }}{{ end }}
        END

        wait {
          min = "100ms"
          max = "1s"
        }
      }

      resources {
        cpu    = var.cpu_mhz
        memory = var.memory_mb
      }
    }
  }
}
