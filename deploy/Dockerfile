# Build it from the repository's root: `make image`, or `docker compose build` in this folder.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates python3-venv unzip
# A path within the build, for a package index with a private certificate authority.
ARG PIP_CERT
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/fleetkeeper

# For a head node without an Ansible of its own. All collections would double the image, so these are the usual ones.
ARG COLLECTIONS="ansible/posix community/crypto community/docker community/general community/mysql"
RUN /opt/fleetkeeper/bin/pip download --quiet --no-deps --dest /tmp ansible==12.3.0 \
    && mkdir /collections \
    && for name in ${COLLECTIONS}; do \
        unzip -q /tmp/ansible-*.whl "ansible_collections/${name}/*" -d /collections || exit; \
    done

ARG EXTRAS=report
COPY pyproject.toml requirements.lock README.md /source/
COPY controller /source/controller
COPY adapters /source/adapters
RUN /opt/fleetkeeper/bin/pip install --quiet --constraint /source/requirements.lock "/source[${EXTRAS}]"


FROM ${BASE}
# The owner of the playbook and of the SSH key on the head node. SSH insists on a user that it can look up.
ARG OWNER=ubuntu
ARG OWNER_UID=1000
ARG OWNER_GID=1000
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates openssh-client python3 tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --non-unique --gid "${OWNER_GID}" "${OWNER}" \
    && useradd --non-unique --uid "${OWNER_UID}" --gid "${OWNER_GID}" --create-home "${OWNER}" \
    && install --directory --owner "${OWNER}" --group "${OWNER}" /etc/fleetkeeper /var/lib/fleetkeeper
COPY --from=build /opt/fleetkeeper /opt/fleetkeeper
COPY --from=build /collections /usr/share/ansible/collections
COPY deploy/fleetkeeper-on-head /usr/local/bin/
COPY deploy/ssh.conf /etc/ssh/ssh_config.d/fleetkeeper.conf

ENV PATH=/opt/fleetkeeper/bin:/usr/local/bin:/usr/bin:/bin \
    LANG=C.UTF-8 \
    FLEETKEEPER_CONFIG=/etc/fleetkeeper/fleetkeeper.yaml
USER ${OWNER_UID}:${OWNER_GID}
HEALTHCHECK --interval=30s --timeout=15s --start-period=1m CMD ["fleetkeeper", "health"]
# tini reaps the SSH connections that outlive their commands.
ENTRYPOINT ["tini", "-s", "--", "fleetkeeper"]
CMD ["run"]
