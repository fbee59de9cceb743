# Needs Docker Engine 28 or later, with cgroup v2 and the systemd cgroup driver. See docs/install.md.
name: warmcell

services:
  warmcell:
    image: warmcell
    pull_policy: build
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    ports:
      - 127.0.0.1:8420:8420
    volumes:
      - state:/var/lib/warmcell
    restart: unless-stopped
    # Time to pause the sessions.
    stop_grace_period: 160s

    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    # The server must be alone in a cgroup of its own, which the runtime hands to the image's user.
    cgroup: private
    init: false
    security_opt:
      - no-new-privileges=true
      # Sessions' limits are cgroups beneath the container's.
      - writable-cgroups=true
      # Docker's own profile forbids namespaces and mounts.
      - seccomp=seccomp.json
      # And so does its AppArmor profile, for mounts.
      - apparmor=unconfined
      # Linux lets a sandbox mount its own /proc only if nothing covers a part of the container's.
      # Root could change the host through those parts, so never run this container as root.
      - systempaths=unconfined

volumes:
  state:
