# HAProxy, the entry point, on each Nomad client that has `meta { warmcell_proxy = "true" }`.

variable "haproxy" {
  default = "/usr/sbin/haproxy"
}

variable "bind" {
  description = "As HAProxy's bind line takes it. For TLS: \":443 ssl crt /etc/warmcell/site.pem\"."
  default     = "127.0.0.1:8420"
}

variable "user" {
  description = "Whom HAProxy becomes. Empty if Nomad is not root."
  default     = "haproxy"
}

job "warmcell-proxy" {
  type = "system"

  constraint {
    attribute = "${meta.warmcell_proxy}"
    value     = "true"
  }

  group "proxy" {
    restart {
      mode  = "delay"
      delay = "1s"
    }

    task "haproxy" {
      driver = "raw_exec"

      config {
        command = var.haproxy
        args    = ["-W", "-db", "-f", "${NOMAD_TASK_DIR}/haproxy.cfg"]
      }

      env {
        PROXY_BIND = var.bind
        PROXY_USER = var.user
      }

      # On a reload, the old process finishes the requests and streams that it has.
      template {
        destination   = "local/haproxy.cfg"
        data          = file("haproxy.cfg.tpl")
        change_mode   = "signal"
        change_signal = "SIGUSR2"
        splay         = "0s"

        wait {
          min = "100ms"
          max = "1s"
        }
      }

      template {
        destination = "local/unavailable.http"
        data        = file("unavailable.http")
      }

      resources {
        memory = 512
      }
    }
  }
}
