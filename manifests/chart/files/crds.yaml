---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: claudie
  name: inputmanifests.claudie.io
spec:
  group: claudie.io
  names:
    kind: InputManifest
    plural: inputmanifests
    shortNames:
    - im
    singular: inputmanifest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: Status
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Kubernetes clusters, and the machines that they run on.
        properties:
          spec:
            description: The machines, clusters and load balancers to build.
            properties:
              kubernetes:
                description: The Kubernetes clusters.
                properties:
                  clusters:
                    description: >-
                      The clusters, 100 at most. Removing or renaming one destroys it, and needs a
                      consent.
                    items:
                      description: A Kubernetes cluster.
                      properties:
                        addons:
                          description: Your say in the charts that Keelson installs.
                          properties:
                            cilium:
                              description: "Installed with `cni: cilium`. Turned off, it stays as it is and is yours to manage."
                              properties:
                                enabled:
                                  description: False turns it off.
                                  nullable: true
                                  type: boolean
                                values:
                                  description: Laid over Keelson's values for the chart.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                version:
                                  description: >-
                                    The chart's version. The default is the one installed, or at first the one that
                                    Keelson pins.
                                  nullable: true
                                  type: string
                              type: object
                            longhorn:
                              description: "Installed with `storage: longhorn`. Turned off, it stays as it is and is yours to manage."
                              properties:
                                enabled:
                                  description: False turns it off.
                                  nullable: true
                                  type: boolean
                                values:
                                  description: Laid over Keelson's values for the chart.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                version:
                                  description: >-
                                    The chart's version. The default is the one installed, or at first the one that
                                    Keelson pins.
                                  nullable: true
                                  type: string
                              type: object
                            metricsServer:
                              description: Installed unless the control nodes are containers. Turned off, it is removed.
                              properties:
                                enabled:
                                  description: False turns it off.
                                  nullable: true
                                  type: boolean
                                values:
                                  description: Laid over Keelson's values for the chart.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                version:
                                  description: >-
                                    The chart's version. The default is the one installed, or at first the one that
                                    Keelson pins.
                                  nullable: true
                                  type: string
                              type: object
                          type: object
                        adopt:
                          description: >-
                            Take over the kubeadm cluster that runs on these hosts, and build none.
                            `keelson adopt inspect` writes it. Remove it after the commit.
                          nullable: true
                          properties:
                            addresses:
                              additionalProperties:
                                type: string
                              description: "For a cluster of Claudie's: the mesh address of each static node, by its name."
                              type: object
                            pools:
                              description: "For a cluster of Claudie's: the machines that its dynamic pools have."
                              items:
                                description: The machines that Claudie has made for one use of a dynamic pool.
                                properties:
                                  control:
                                    description: Whether its machines run the control plane.
                                    type: boolean
                                  id:
                                    description: The pool's name and its hash, as in the label `claudie.io/nodepool`.
                                    type: string
                                  loadBalancer:
                                    description: The load balancer that its machines belong to.
                                    nullable: true
                                    type: string
                                  machines:
                                    description: Its machines.
                                    items:
                                      description: A machine that Claudie has made.
                                      properties:
                                        address:
                                          description: Its address on the mesh.
                                          type: string
                                        endpoint:
                                          description: Its public address.
                                          type: string
                                        hostKey:
                                          description: The public key that its SSH server must show.
                                          nullable: true
                                          type: string
                                        name:
                                          description: Its name at the provider, which ends with the pool's id and an index.
                                          type: string
                                        sshPort:
                                          description: The port of SSH at that address.
                                          format: uint16
                                          maximum: 65535.0
                                          minimum: 0.0
                                          type: integer
                                        wireguardPort:
                                          description: >-
                                            The port of WireGuard at that address, if it is not 51820. With 0, the machine
                                            cannot be dialled.
                                          format: uint16
                                          maximum: 65535.0
                                          minimum: 0.0
                                          nullable: true
                                          type: integer
                                      required:
                                      - address
                                      - endpoint
                                      - name
                                      - sshPort
                                      type: object
                                    type: array
                                  state:
                                    description: The name of the tofu state that has its machines.
                                    type: string
                                required:
                                - id
                                - machines
                                - state
                                type: object
                              type: array
                            secretRef:
                              description: >-
                                The Secret with the cluster's authorities and keys, which `keelson adopt start`
                                makes.
                              properties:
                                name:
                                  description: The name of the Secret.
                                  type: string
                                namespace:
                                  description: The namespace of the Secret.
                                  type: string
                              required:
                              - name
                              - namespace
                              type: object
                              x-kubernetes-map-type: atomic
                          required:
                          - secretRef
                          type: object
                        apiEndpoint:
                          description: >-
                            A load balancer or a virtual address that you run in front of the API, as
                            `HOST` or `HOST:PORT`. Kubeconfigs name it.
                          nullable: true
                          type: string
                        apiNames:
                          description: More host names and IP addresses for the API server's certificate.
                          items:
                            type: string
                          maxItems: 100
                          type: array
                        audit:
                          description: Another policy for the audit log, or a webhook beside it.
                          properties:
                            policy:
                              description: >-
                                An audit Policy in place of Keelson's, which records who did what and no
                                Secret's content.
                              nullable: true
                              properties:
                                key:
                                  description: The key in it.
                                  type: string
                                secretRef:
                                  description: The Secret.
                                  properties:
                                    name:
                                      description: The name of the Secret.
                                      type: string
                                    namespace:
                                      description: The namespace of the Secret.
                                      type: string
                                  required:
                                  - name
                                  - namespace
                                  type: object
                                  x-kubernetes-map-type: atomic
                              required:
                              - key
                              - secretRef
                              type: object
                            webhook:
                              description: A kubeconfig that names a server to which the events are sent too.
                              nullable: true
                              properties:
                                key:
                                  description: The key in it.
                                  type: string
                                secretRef:
                                  description: The Secret.
                                  properties:
                                    name:
                                      description: The name of the Secret.
                                      type: string
                                    namespace:
                                      description: The namespace of the Secret.
                                      type: string
                                  required:
                                  - name
                                  - namespace
                                  type: object
                                  x-kubernetes-map-type: atomic
                              required:
                              - key
                              - secretRef
                              type: object
                          type: object
                        authorizedNetworks:
                          description: >-
                            The ranges from which the Kubernetes API may be reached, beside the cluster's
                            own. The default is everywhere.
                          items:
                            type: string
                          type: array
                        autoUpgrade:
                          description: Move to the patch that Keelson pins for this minor, whenever that is newer.
                          type: boolean
                        blueprint:
                          description: >-
                            A Bundle that the cluster gets whatever its labels, and without which it is not
                            ready.
                          nullable: true
                          properties:
                            bundle:
                              description: The name of a Bundle in the manifest's namespace.
                              type: string
                            version:
                              description: >-
                                The git revision or chart version for this cluster. The default is the Bundle's
                                own.
                              nullable: true
                              type: string
                          required:
                          - bundle
                          type: object
                        certificateLifetime:
                          description: >-
                            The lifetime of the control plane's certificates and of the kubeconfig, which
                            are renewed at half of it. The default is `365d`.
                          nullable: true
                          type: string
                        cni:
                          description: "The pod network: `cilium`, `mesh`, which enforces no NetworkPolicy, or `external`, which you install and run. The default is `mesh` with a `docker` pool, else `cilium`. It cannot change."
                          enum:
                          - cilium
                          - mesh
                          - external
                          - null
                          nullable: true
                          type: string
                        controlPlane:
                          description: >-
                            Flags, feature gates and files for the API server, the controller manager, the
                            scheduler and etcd.
                          properties:
                            apiServer:
                              description: kube-apiserver.
                              properties:
                                extraArgs:
                                  additionalProperties:
                                    type: string
                                  description: "Flags without their dashes, such as `event-ttl: 2h`. Plans and pods show the values, so put a secret into `files`."
                                  type: object
                                featureGates:
                                  additionalProperties:
                                    type: boolean
                                  description: Feature gates, each `true` or `false`.
                                  type: object
                                files:
                                  description: >-
                                    Text files for the flags to name. Each is at
                                    `/etc/kubernetes/keelson/PROGRAM/KEY`.
                                  items:
                                    description: A text file in a Secret. An edit of the Secret reaches the nodes.
                                    properties:
                                      key:
                                        description: The key in it.
                                        type: string
                                      secretRef:
                                        description: The Secret.
                                        properties:
                                          name:
                                            description: The name of the Secret.
                                            type: string
                                          namespace:
                                            description: The namespace of the Secret.
                                            type: string
                                        required:
                                        - name
                                        - namespace
                                        type: object
                                        x-kubernetes-map-type: atomic
                                    required:
                                    - key
                                    - secretRef
                                    type: object
                                  maxItems: 20
                                  type: array
                              type: object
                            controllerManager:
                              description: kube-controller-manager.
                              properties:
                                extraArgs:
                                  additionalProperties:
                                    type: string
                                  description: "Flags without their dashes, such as `event-ttl: 2h`. Plans and pods show the values, so put a secret into `files`."
                                  type: object
                                featureGates:
                                  additionalProperties:
                                    type: boolean
                                  description: Feature gates, each `true` or `false`.
                                  type: object
                                files:
                                  description: >-
                                    Text files for the flags to name. Each is at
                                    `/etc/kubernetes/keelson/PROGRAM/KEY`.
                                  items:
                                    description: A text file in a Secret. An edit of the Secret reaches the nodes.
                                    properties:
                                      key:
                                        description: The key in it.
                                        type: string
                                      secretRef:
                                        description: The Secret.
                                        properties:
                                          name:
                                            description: The name of the Secret.
                                            type: string
                                          namespace:
                                            description: The namespace of the Secret.
                                            type: string
                                        required:
                                        - name
                                        - namespace
                                        type: object
                                        x-kubernetes-map-type: atomic
                                    required:
                                    - key
                                    - secretRef
                                    type: object
                                  maxItems: 20
                                  type: array
                              type: object
                            etcd:
                              description: etcd.
                              properties:
                                extraArgs:
                                  additionalProperties:
                                    type: string
                                  description: "Flags without their dashes, such as `event-ttl: 2h`. Plans and pods show the values, so put a secret into `files`."
                                  type: object
                                featureGates:
                                  additionalProperties:
                                    type: boolean
                                  description: Feature gates, each `true` or `false`.
                                  type: object
                                files:
                                  description: >-
                                    Text files for the flags to name. Each is at
                                    `/etc/kubernetes/keelson/PROGRAM/KEY`.
                                  items:
                                    description: A text file in a Secret. An edit of the Secret reaches the nodes.
                                    properties:
                                      key:
                                        description: The key in it.
                                        type: string
                                      secretRef:
                                        description: The Secret.
                                        properties:
                                          name:
                                            description: The name of the Secret.
                                            type: string
                                          namespace:
                                            description: The namespace of the Secret.
                                            type: string
                                        required:
                                        - name
                                        - namespace
                                        type: object
                                        x-kubernetes-map-type: atomic
                                    required:
                                    - key
                                    - secretRef
                                    type: object
                                  maxItems: 20
                                  type: array
                              type: object
                            scheduler:
                              description: kube-scheduler.
                              properties:
                                extraArgs:
                                  additionalProperties:
                                    type: string
                                  description: "Flags without their dashes, such as `event-ttl: 2h`. Plans and pods show the values, so put a secret into `files`."
                                  type: object
                                featureGates:
                                  additionalProperties:
                                    type: boolean
                                  description: Feature gates, each `true` or `false`.
                                  type: object
                                files:
                                  description: >-
                                    Text files for the flags to name. Each is at
                                    `/etc/kubernetes/keelson/PROGRAM/KEY`.
                                  items:
                                    description: A text file in a Secret. An edit of the Secret reaches the nodes.
                                    properties:
                                      key:
                                        description: The key in it.
                                        type: string
                                      secretRef:
                                        description: The Secret.
                                        properties:
                                          name:
                                            description: The name of the Secret.
                                            type: string
                                          namespace:
                                            description: The namespace of the Secret.
                                            type: string
                                        required:
                                        - name
                                        - namespace
                                        type: object
                                        x-kubernetes-map-type: atomic
                                    required:
                                    - key
                                    - secretRef
                                    type: object
                                  maxItems: 20
                                  type: array
                              type: object
                          type: object
                        deferHardening:
                          description: >-
                            Do without the audit log, the encryption of Secrets and the CIS settings for
                            now. Encryption that is in force stays.
                          type: boolean
                        deletionProtection:
                          description: >-
                            Refuse to delete the manifest, and to drop or rename this cluster. Other
                            updates go on.
                          type: boolean
                        etcdSnapshots:
                          description: Encrypted snapshots of etcd in Keelson's bucket.
                          nullable: true
                          properties:
                            every:
                              description: The time between scheduled snapshots, such as `30m`. The default is `6h`.
                              nullable: true
                              type: string
                            keep:
                              description: >-
                                How many are kept. The default is 28, and with 0 none is taken, not even before
                                an upgrade.
                              format: int32
                              maximum: 200.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                          type: object
                        exposeNodePorts:
                          description: >-
                            Let NodePorts answer on the nodes' own addresses too, as far as their firewalls
                            allow. By default they answer only on the mesh, to load balancers.
                          type: boolean
                        forceDrainAfter:
                          description: >-
                            After a drain has been blocked for this long, such as `30m`, pods are deleted
                            whatever their disruption budgets say. The default is never.
                          nullable: true
                          type: string
                        installationProxy:
                          description: An HTTP proxy through which the nodes download packages and images.
                          nullable: true
                          properties:
                            endpoint:
                              description: >-
                                The URL of the proxy. With mode `"on"` the default is
                                `http://proxy.claudie.io:8880`, which a third party runs.
                              nullable: true
                              type: string
                            mode:
                              description: "`\"on\"`, `\"off\"`, or `default`, which is on while the cluster has a Hetzner pool and an `endpoint`. Quote the first two."
                              enum:
                              - "on"
                              - "off"
                              - default
                              type: string
                            noProxy:
                              description: More hosts and ranges to reach without the proxy, separated by commas.
                              nullable: true
                              type: string
                          required:
                          - mode
                          type: object
                        labels:
                          additionalProperties:
                            type: string
                          description: >-
                            What Bundles select the cluster by. `skip.keelson.io/NAME`, with any value,
                            keeps that Bundle away, and `keelson.io/skip-bundles` all.
                          type: object
                        maintenance:
                          description: >-
                            Security updates of the nodes' operating system, and the times at which
                            disruptions may start.
                          properties:
                            checkEvery:
                              description: The time between looks for security updates. The default is `6h`.
                              nullable: true
                              type: string
                            holdEdits:
                              description: >-
                                Make your own edits wait for a window too, where they restart, drain or replace
                                nodes.
                              type: boolean
                            patching:
                              description: >-
                                Install security updates on the dynamic pools, and reboot the nodes that need
                                it. The default is true, and false for a cluster that is older than this field.
                              nullable: true
                              type: boolean
                            timeZone:
                              description: The time zone of the windows, such as `Europe/Berlin`. The default is `UTC`.
                              nullable: true
                              type: string
                            windows:
                              description: >-
                                Automatic disruptions start only inside one of these. With none, they start at
                                any time.
                              items:
                                description: A time of the week at which disruptions may start.
                                properties:
                                  days:
                                    description: The days on which it opens. The default is every day.
                                    items:
                                      description: A day of the week.
                                      enum:
                                      - Mon
                                      - Tue
                                      - Wed
                                      - Thu
                                      - Fri
                                      - Sat
                                      - Sun
                                      type: string
                                    type: array
                                  duration:
                                    description: How long it stays open, such as `4h`; a week at most.
                                    type: string
                                  start:
                                    description: The time of day at which it opens, such as `"22:30"`.
                                    type: string
                                required:
                                - duration
                                - start
                                type: object
                              maxItems: 50
                              type: array
                          type: object
                        maxPodsPerNode:
                          description: "The most pods on one node. The default is 110. It decides each node's share of `podCidr`, which cannot change: a /24 for 65 to 250 pods."
                          format: int32
                          maximum: 1000.0
                          minimum: 9.0
                          nullable: true
                          type: integer
                        mtu:
                          description: >-
                            The MTU of the mesh and of pods. The default is the narrowest path that the
                            nodes measure, less 80.
                          format: int32
                          maximum: 8920.0
                          minimum: 920.0
                          nullable: true
                          type: integer
                        name:
                          description: >-
                            The cluster's name, 28 characters at most. It is lower-cased. Renaming destroys
                            the cluster and builds a new one.
                          type: string
                        network:
                          description: "The IPv4 range of the WireGuard mesh, such as `192.168.2.0/24`. Nodes get the addresses after the one written. With `wireguard: false`, it is the nodes' own network. It cannot change."
                          maxLength: 50
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              a cluster's network cannot change; restore it, or build a new cluster under
                              another name
                            rule: self == oldSelf
                        oidc:
                          description: Single sign-on, and what its groups may do.
                          nullable: true
                          properties:
                            bindings:
                              description: What the provider's groups may do.
                              items:
                                description: Gives a group a role.
                                properties:
                                  clusterRole:
                                    description: A ClusterRole, such as `view`, `edit` or `cluster-admin`.
                                    type: string
                                  group:
                                    description: The group as the provider names it, without `oidc:`.
                                    type: string
                                  namespace:
                                    description: >-
                                      The one namespace in which the role holds. It is created if it is missing. The
                                      default is the whole cluster.
                                    nullable: true
                                    type: string
                                required:
                                - clusterRole
                                - group
                                type: object
                              maxItems: 200
                              type: array
                            certificateAuthority:
                              description: The provider's certificate authorities, in PEM. The default is the public ones.
                              nullable: true
                              type: string
                            clientId:
                              description: The client that the tokens are issued to.
                              type: string
                            extraScopes:
                              description: The scopes that kubelogin asks for beside `openid`. The default is `email`.
                              items:
                                type: string
                              type: array
                            groupsClaim:
                              description: The claim that lists the user's groups. The default is `groups`.
                              nullable: true
                              type: string
                            issuerUrl:
                              description: The provider's `https://` URL, exactly as its tokens have it in `iss`.
                              type: string
                            usernameClaim:
                              description: The claim that names the user. The default is `email`.
                              nullable: true
                              type: string
                          required:
                          - clientId
                          - issuerUrl
                          type: object
                        paused:
                          description: Start no new work on this cluster.
                          type: boolean
                        podCidr:
                          description: The IPv4 range of pods. The default is `10.244.0.0/16`. It cannot change.
                          nullable: true
                          type: string
                        pools:
                          description: The pools that give the cluster its nodes.
                          properties:
                            compute:
                              description: The pools that run workloads.
                              items:
                                type: string
                              type: array
                            control:
                              description: >-
                                The pools that run the control plane and etcd. Together they need one node or
                                more.
                              items:
                                type: string
                              type: array
                          type: object
                        registryLogins:
                          description: >-
                            A Secret whose key `.dockerconfigjson` holds logins for image registries. Only
                            this cluster's nodes get them.
                          nullable: true
                          properties:
                            name:
                              description: The name of the Secret.
                              type: string
                            namespace:
                              description: The namespace of the Secret.
                              type: string
                          required:
                          - name
                          - namespace
                          type: object
                          x-kubernetes-map-type: atomic
                        repair:
                          description: The replacement of dynamic nodes that stay unreachable.
                          nullable: true
                          properties:
                            maxAtOnce:
                              description: >-
                                How many nodes may be under repair at once. The default is 1, and 0 keeps every
                                failed machine.
                              format: int32
                              maximum: 1000.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                          type: object
                        serviceCidr:
                          description: >-
                            The IPv4 range of Services, from /12 to /27. The default is `10.96.0.0/12`. It
                            cannot change.
                          nullable: true
                          type: string
                        sshSources:
                          description: >-
                            The IPv4 ranges from which SSH may reach the cloud machines of the cluster and
                            its load balancers. They must include the address from which Keelson connects.
                            The default is everywhere.
                          items:
                            type: string
                          maxItems: 20
                          type: array
                        storage:
                          description: "The storage system: `longhorn`, `local` (folders on each node, for trying things out) or `none`. The default is `none` with a `docker` pool, else `longhorn`."
                          enum:
                          - longhorn
                          - local
                          - none
                          - null
                          nullable: true
                          type: string
                        unenforcedNetworkPolicies:
                          description: "With `cni: mesh`, whether the cluster should `refuse` a NetworkPolicy or take it and `warn` that it has no effect. The default is `refuse`, and `warn` for a cluster that is older than this field."
                          enum:
                          - refuse
                          - warn
                          - null
                          nullable: true
                          type: string
                        version:
                          description: >-
                            The Kubernetes version, such as `v1.34.3`. A quoted `"1.34"` means the patch
                            that Keelson pins. A change upgrades the cluster.
                          type: string
                        wireguard:
                          description: "Set it to false for hosts that reach each other already. They keep their own addresses, and their firewalls stay yours. It needs `cni: external` and static pools, and cannot change."
                          nullable: true
                          type: boolean
                      required:
                      - name
                      - network
                      - pools
                      - version
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              loadBalancers:
                description: The load balancers in front of the Kubernetes clusters.
                properties:
                  clusters:
                    description: The load balancers.
                    items:
                      description: Machines that forward ports to one Kubernetes cluster.
                      properties:
                        dns:
                          description: >-
                            The DNS records that point to its machines. Without them, status lists the
                            addresses for records of your own.
                          nullable: true
                          properties:
                            alternativeNames:
                              description: More names inside the zone for the same machines. Not allowed with the API role.
                              items:
                                type: string
                              type: array
                            dnsZone:
                              description: A zone that already exists at the provider.
                              type: string
                            hostname:
                              description: The name inside the zone. The default is a random one.
                              nullable: true
                              type: string
                            provider:
                              description: The name of the entry in `providers` that hosts the zone.
                              type: string
                          required:
                          - dnsZone
                          - provider
                          type: object
                        hostname:
                          description: "Instead of `dns`: the full name of a record that you manage. With the API role, it goes into the API's certificate and the kubeconfig."
                          nullable: true
                          type: string
                        name:
                          description: The load balancer's name, 28 characters at most.
                          type: string
                        pools:
                          description: The pools that give it its machines.
                          items:
                            type: string
                          type: array
                        roles:
                          description: The names of the roles that it serves.
                          items:
                            type: string
                          type: array
                        services:
                          description: With this, it also serves the cluster's Services of type LoadBalancer.
                          nullable: true
                          properties:
                            maxPorts:
                              description: >-
                                How many ports all Services may hold together. Each is a rule in the cloud's
                                firewall. The default is 32.
                              format: int32
                              maximum: 200.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            ports:
                              description: >-
                                The ports that Services may take. Those of roles, SSH, the mesh and the API are
                                never among them.
                              items:
                                description: One port, or a range of them.
                                properties:
                                  endPort:
                                    description: The last port of the range.
                                    format: int32
                                    maximum: 64511.0
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  port:
                                    description: The port, or the first of the range.
                                    format: int32
                                    maximum: 64511.0
                                    minimum: 1.0
                                    type: integer
                                  protocol:
                                    description: The transport protocol.
                                    enum:
                                    - tcp
                                    - udp
                                    type: string
                                required:
                                - port
                                - protocol
                                type: object
                              maxItems: 200
                              minItems: 1
                              type: array
                            requireClass:
                              description: >-
                                Leave Services without a `loadBalancerClass` to another load balancer or
                                controller.
                              type: boolean
                            targetPools:
                              description: >-
                                The pools whose nodes receive the traffic. The default is every compute pool,
                                or without one every control pool.
                              items:
                                type: string
                              type: array
                          required:
                          - ports
                          type: object
                        targetedK8s:
                          description: The name of the Kubernetes cluster behind it.
                          type: string
                      required:
                      - name
                      - targetedK8s
                      type: object
                    type: array
                  roles:
                    description: The ports that load balancers can forward.
                    items:
                      description: One forwarded port.
                      properties:
                        name:
                          description: The name by which load balancers refer to this role.
                          minLength: 1
                          type: string
                        port:
                          description: >-
                            The port on the load balancer. Ports from 64512 on are reserved, and 0 is
                            refused.
                          format: int32
                          maximum: 65535.0
                          minimum: 0.0
                          type: integer
                        protocol:
                          description: The transport protocol.
                          enum:
                          - tcp
                          - udp
                          type: string
                        settings:
                          description: >-
                            How traffic is forwarded. The default is the PROXY protocol without sticky
                            sessions.
                          nullable: true
                          properties:
                            proxyProtocol:
                              description: >-
                                Send a PROXY header, which carries the client's address, to the nodes. TCP
                                only. The default is true.
                              nullable: true
                              type: boolean
                            stickySessions:
                              description: Send each client address to the same node. The default is false.
                              nullable: true
                              type: boolean
                          type: object
                        targetPools:
                          description: The pools whose nodes receive the traffic.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        targetPort:
                          description: >-
                            The port on the nodes. With 6443, the load balancer becomes the cluster's API
                            endpoint.
                          format: int32
                          maximum: 65535.0
                          minimum: 0.0
                          type: integer
                      required:
                      - name
                      - port
                      - protocol
                      - targetPools
                      - targetPort
                      type: object
                    type: array
                type: object
              managedClusters:
                description: >-
                  The clusters that a cloud runs, 100 at most. Removing or renaming one destroys
                  it, and needs a consent.
                items:
                  description: A cluster whose control plane and nodes a cloud runs.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: Annotations for the kubeconfig Secret and its copies.
                      type: object
                    blueprint:
                      description: >-
                        A Bundle that the cluster gets whatever its labels, and without which it is not
                        ready.
                      nullable: true
                      properties:
                        bundle:
                          description: The name of a Bundle in the manifest's namespace.
                          type: string
                        version:
                          description: >-
                            The git revision or chart version for this cluster. The default is the Bundle's
                            own.
                          nullable: true
                          type: string
                      required:
                      - bundle
                      type: object
                    deletionProtection:
                      description: >-
                        Refuse to delete the manifest, and to drop or rename this cluster. Other
                        updates go on.
                      type: boolean
                    description:
                      description: Shown in Google's console. It cannot change.
                      nullable: true
                      type: string
                    features:
                      description: The services that GKE adds to the cluster.
                      properties:
                        applicationManager:
                          description: "Refused: GKE has withdrawn Application Manager."
                          type: boolean
                        backup:
                          description: Run the agent of Backup for GKE.
                          type: boolean
                        diskCsiDriver:
                          description: Run the CSI driver of persistent disks. The default is true.
                          nullable: true
                          type: boolean
                        filestoreCsiDriver:
                          description: Run the CSI driver of Filestore.
                          type: boolean
                        imageStreaming:
                          description: Start containers before their whole image has arrived.
                          type: boolean
                        logging:
                          description: >-
                            The components that send logs. The default is `SYSTEM_COMPONENTS` and
                            `WORKLOADS`, and `[]` is none.
                          items:
                            type: string
                          nullable: true
                          type: array
                        managedPrometheus:
                          description: Run the collectors of Google's managed Prometheus.
                          type: boolean
                        monitoring:
                          description: >-
                            The components that send metrics. The default is `SYSTEM_COMPONENTS`, and `[]`
                            is none.
                          items:
                            type: string
                          nullable: true
                          type: array
                      type: object
                    labels:
                      additionalProperties:
                        type: string
                      description: >-
                        What Bundles select the cluster by. Those that Google can spell are also its
                        resource labels.
                      type: object
                    location:
                      description: Where the cluster runs.
                      properties:
                        nodeZones:
                          description: >-
                            The zones of pools that name none, all in the cluster's region. The default is
                            GKE's choice.
                          items:
                            type: string
                          type: array
                        region:
                          description: >-
                            The region of a regional cluster, such as `europe-west1`. Give either this or
                            `zone`. It cannot change.
                          nullable: true
                          type: string
                        zone:
                          description: The zone of a zonal cluster, such as `europe-west1-b`. It cannot change.
                          nullable: true
                          type: string
                      type: object
                    name:
                      description: >-
                        The cluster's name, 28 characters at most. It is lower-cased. Renaming destroys
                        the cluster and builds a new one.
                      type: string
                    network:
                      description: The VPC network, and who can reach the cluster.
                      properties:
                        access:
                          description: With `private`, nodes have no public address. The default is `public`.
                          enum:
                          - public
                          - private
                          type: string
                        authorizedNetworks:
                          description: >-
                            The IPv4 ranges from which the Kubernetes API may be reached. Keelson's own
                            address must be among them. The default is everywhere.
                          items:
                            type: string
                          type: array
                        controlPlaneRange:
                          description: With private access, a /28 for the control plane. It cannot change.
                          nullable: true
                          type: string
                        maxPodsPerNode:
                          description: >-
                            The most pods on a node of a pool that does not say. The default is 110. It
                            cannot change.
                          format: int32
                          maximum: 256.0
                          minimum: 8.0
                          nullable: true
                          type: integer
                        name:
                          description: An existing VPC network. It cannot change.
                          type: string
                        podRange:
                          description: >-
                            The IPv4 range of pods, or only its size, such as `/14`. The default is GKE's
                            choice. It cannot change.
                          nullable: true
                          type: string
                        podRangeName:
                          description: A secondary range of the subnet, in place of `podRange`. It cannot change.
                          nullable: true
                          type: string
                        publicEndpoint:
                          description: >-
                            With private access, whether the Kubernetes API keeps a public address. The
                            default is true.
                          nullable: true
                          type: boolean
                        serviceRange:
                          description: >-
                            The IPv4 range of Services, or only its size. The default is GKE's choice. It
                            cannot change.
                          nullable: true
                          type: string
                        serviceRangeName:
                          description: A secondary range of the subnet, in place of `serviceRange`. It cannot change.
                          nullable: true
                          type: string
                        subnet:
                          description: An existing subnet of it, in the cluster's region. It cannot change.
                          type: string
                        vpcNative:
                          description: >-
                            Whether pods have addresses of the VPC, instead of routes. The default is true.
                            It cannot change.
                          nullable: true
                          type: boolean
                      required:
                      - name
                      - subnet
                      type: object
                    paused:
                      description: Start no new work on this cluster.
                      type: boolean
                    pools:
                      description: The node pools, one at least.
                      items:
                        description: A node pool of a GKE cluster.
                        properties:
                          autoUpgrade:
                            description: >-
                              Let GKE keep the nodes at the control plane's version. The default is true,
                              unless `version` is set. One pool without it holds them all.
                            nullable: true
                            type: boolean
                          autoscaler:
                            description: The range in which GKE keeps the number of nodes in each zone.
                            nullable: true
                            properties:
                              max:
                                description: The most machines, 1000 at most.
                                format: int32
                                type: integer
                              min:
                                description: The fewest machines, and the number that the pool starts with. The default is 0.
                                format: int32
                                type: integer
                            type: object
                          bootDiskSize:
                            description: The size of the boot disk in GB. The default is 100. It cannot change.
                            format: int32
                            maximum: 65536.0
                            minimum: 10.0
                            nullable: true
                            type: integer
                          bootDiskType:
                            description: The type of the boot disk. The default is `pd-balanced`.
                            nullable: true
                            type: string
                          count:
                            description: The number of nodes in each zone. Give either this or `autoscaler`.
                            format: int32
                            nullable: true
                            type: integer
                          imageType:
                            description: The nodes' operating system. The default is `COS_CONTAINERD`.
                            nullable: true
                            type: string
                          integrityMonitoring:
                            description: Compare each boot with the node's first. The default is true. It cannot change.
                            nullable: true
                            type: boolean
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels for every node.
                            type: object
                          machineType:
                            description: The Compute Engine machine type. The default is `e2-medium`.
                            nullable: true
                            type: string
                          maxPodsPerNode:
                            description: The most pods on one node. The default is the network's. It cannot change.
                            format: int32
                            maximum: 256.0
                            minimum: 8.0
                            nullable: true
                            type: integer
                          metadata:
                            additionalProperties:
                              type: string
                            description: Compute Engine metadata for every machine. It cannot change.
                            type: object
                          name:
                            description: >-
                              A lower-case letter, then up to 39 lower-case letters, digits or hyphens, with
                              no hyphen at the end. Renaming destroys the pool.
                            type: string
                          networkTags:
                            description: The tags by which VPC firewall rules select the nodes.
                            items:
                              type: string
                            type: array
                          secureBoot:
                            description: Boot only signed kernels and modules. It cannot change.
                            type: boolean
                          serviceAccount:
                            description: >-
                              The address of the service account that the nodes run as. The default is
                              Compute Engine's, which may be able to edit the whole project. It cannot change.
                            nullable: true
                            type: string
                          taints:
                            description: Taints for every node.
                            items:
                              description: A Kubernetes taint.
                              properties:
                                effect:
                                  description: What happens to pods that do not tolerate the taint.
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  description: The taint's key.
                                  type: string
                                timeAdded:
                                  description: "Ignored: Kubernetes sets the time itself."
                                  format: date-time
                                  nullable: true
                                  type: string
                                value:
                                  description: The taint's value.
                                  nullable: true
                                  type: string
                              required:
                              - effect
                              - key
                              type: object
                            type: array
                          upgrade:
                            description: How GKE replaces the nodes.
                            properties:
                              batchSize:
                                description: With `BlueGreen`, how many old nodes are drained at once. The default is 1.
                                format: int32
                                maximum: 1000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              batchSoak:
                                description: With `BlueGreen`, the pause after each batch. The default is none.
                                nullable: true
                                type: string
                              maxSurge:
                                description: With `Surge`, how many nodes a zone may have above its size. The default is 1.
                                format: int32
                                maximum: 100.0
                                minimum: 0.0
                                nullable: true
                                type: integer
                              maxUnavailable:
                                description: >-
                                  With `Surge`, how many nodes of a zone may be out of service at once. The
                                  default is 0.
                                format: int32
                                maximum: 100.0
                                minimum: 0.0
                                nullable: true
                                type: integer
                              soak:
                                description: >-
                                  With `BlueGreen`, how long the old nodes stay once all are drained. The default
                                  is `1h`, and the most `90m`.
                                nullable: true
                                type: string
                              strategy:
                                description: "`Surge` (the default) replaces a few at a time, and `BlueGreen` builds a whole new set first."
                                enum:
                                - Surge
                                - BlueGreen
                                type: string
                            type: object
                          version:
                            description: >-
                              The nodes' exact version, such as `1.34.1-gke.1000`. The default is the control
                              plane's when the pool is made.
                            nullable: true
                            type: string
                          zones:
                            description: The pool's zones. The default is the cluster's `nodeZones`.
                            items:
                              type: string
                            type: array
                        required:
                        - name
                        type: object
                      maxItems: 100
                      minItems: 1
                      type: array
                    preBootstrapCommands:
                      description: "Refused: GKE runs no commands of yours before a node starts."
                      items:
                        type: string
                      type: array
                    provider:
                      description: The name of a `gcp` entry in `providers`. It cannot change.
                      type: string
                    security:
                      description: How pods and people prove who they are.
                      properties:
                        clientCertificate:
                          description: >-
                            Have GKE issue its own client certificate, which Keelson does not use. It
                            cannot change.
                          type: boolean
                        googleGroup:
                          description: "Turns on Google Groups for RBAC, with this group: `gke-security-groups@` and your domain. It cannot be removed."
                          nullable: true
                          type: string
                        legacyAuthorization:
                          description: Grant the broad rights of ABAC beside those of RBAC.
                          type: boolean
                        workloadIdentity:
                          description: Let pods act as Google service accounts.
                          type: boolean
                      type: object
                    shareWith:
                      description: >-
                        The namespaces that get a copy of the kubeconfig Secret, once each has agreed
                        to take it.
                      items:
                        type: string
                      maxItems: 100
                      type: array
                    type:
                      description: Which service runs it.
                      enum:
                      - gke
                      type: string
                    version:
                      description: >-
                        The least version of the control plane, such as `"1.34"` or `1.34.1-gke.1000`.
                        A higher one upgrades it.
                      type: string
                  required:
                  - location
                  - name
                  - network
                  - pools
                  - provider
                  - type
                  - version
                  type: object
                maxItems: 100
                type: array
              nodePools:
                description: The groups of machines that clusters and load balancers refer to by name.
                properties:
                  dynamic:
                    description: >-
                      Pools whose machines Keelson creates. Each reference to one gets machines of
                      its own.
                    items:
                      description: A description of machines that Keelson creates.
                      properties:
                        annotations:
                          additionalProperties:
                            type: string
                          description: Annotations for every node.
                          type: object
                        autoscaler:
                          description: >-
                            The range in which the number of machines follows demand. Give either this or
                            `count`.
                          nullable: true
                          properties:
                            max:
                              description: The most machines, 1000 at most.
                              format: int32
                              type: integer
                            min:
                              description: The fewest machines, and the number that the pool starts with. The default is 0.
                              format: int32
                              type: integer
                          type: object
                        cell:
                          description: >-
                            The cell that this pool belongs to. Other cells give it redundancy, so it may
                            sit in one zone.
                          nullable: true
                          type: string
                        count:
                          description: The number of machines, from 0 to 1000. Give either this or `autoscaler`.
                          format: int32
                          nullable: true
                          type: integer
                        hooks:
                          description: Ansible playbooks that run on each node as it joins and leaves.
                          nullable: true
                          properties:
                            afterJoin:
                              description: Run once the node has joined, before it takes pods.
                              items:
                                type: string
                              type: array
                            beforeJoin:
                              description: Run once the node is on the mesh, before kubeadm.
                              items:
                                type: string
                              type: array
                            beforeRemoval:
                              description: Run once the node is drained, and when its cluster is deleted.
                              items:
                                type: string
                              type: array
                            templatesRef:
                              description: The TemplateGitReference.
                              properties:
                                name:
                                  description: The name of the TemplateGitReference. Empty means the default templates.
                                  type: string
                                namespace:
                                  description: Its namespace. The default is the namespace in which Keelson runs.
                                  nullable: true
                                  type: string
                              required:
                              - name
                              type: object
                          required:
                          - templatesRef
                          type: object
                        image:
                          description: >-
                            The provider's name for the operating system image. A change replaces the
                            machines.
                          type: string
                        instanceIdentity:
                          description: "What the machines act as at the cloud: an instance profile's name on `aws`, a service account's address on `gcp`, or a user-assigned identity's id on `azure`. The default is none. A change replaces the machines."
                          nullable: true
                          type: string
                        kubelet:
                          description: >-
                            Fields of the KubeletConfiguration, such as `evictionHard`. A change restarts
                            the kubelets, within `upgrade.maxUnavailable`.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        labels:
                          additionalProperties:
                            type: string
                          description: >-
                            Labels for every node. Keys and values are lower-cased, with `-` for each
                            space, `:` and `_`.
                          type: object
                        machineSpec:
                          description: >-
                            Processors and memory on `oci`, their limits on `docker`, GPUs on `gcp`, and
                            the offer to rent on `vastai`. Elsewhere it only tells an autoscaler what a new
                            node offers.
                          nullable: true
                          properties:
                            cpuCount:
                              description: The number of processors (OCPUs on `oci`). Give it together with `memory`.
                              format: int64
                              type: integer
                            memory:
                              description: The memory in GB, or in MB on `vastai`. Give it together with `cpuCount`.
                              format: int64
                              type: integer
                            nvidiaGpu:
                              description: "Deprecated: use `nvidiaGpuCount`. It is read when that is 0."
                              format: int64
                              type: integer
                            nvidiaGpuCount:
                              description: The number of NVIDIA GPUs.
                              format: int64
                              type: integer
                            nvidiaGpuType:
                              description: The accelerator type, such as `nvidia-tesla-t4`. Required for GPUs on `gcp`.
                              nullable: true
                              type: string
                            vram:
                              description: The memory of one GPU in MB, on `vastai`.
                              format: int64
                              type: integer
                          type: object
                        maxHourlyPrice:
                          description: >-
                            The most that one machine may cost, in US dollars an hour, on `vastai`. It
                            counts when a machine is rented. The default is no limit.
                          format: double
                          nullable: true
                          type: number
                        name:
                          description: >-
                            The name by which clusters refer to this pool, and the start of its nodes'
                            names. 63 characters at most.
                          type: string
                        nodeProfile:
                          description: >-
                            Whether the nodes are a `machine` or a `container`. The default is `container`
                            on `docker`, else `machine`.
                          enum:
                          - machine
                          - container
                          - null
                          nullable: true
                          type: string
                        osDiskSize:
                          description: >-
                            The size in GB of the disk that the system runs from, where the cloud lets it
                            be chosen. The default is 100, and 50 for a load balancer. A change replaces the
                            machines.
                          format: int32
                          nullable: true
                          type: integer
                        patching:
                          description: >-
                            Install security updates, and reboot the nodes that need it. The default is the
                            cluster's `maintenance.patching`.
                          nullable: true
                          type: boolean
                        preBootstrapCommands:
                          description: "Shell commands that run as root on each node: before anything is installed, and before the kubelet at every boot."
                          items:
                            type: string
                          type: array
                        providerSpec:
                          description: Where the machines are made. Another place replaces them.
                          properties:
                            externalNetworkName:
                              description: >-
                                The external network for the router and the floating addresses. Required on
                                `openstack`.
                              nullable: true
                              type: string
                            name:
                              description: The name of an entry in `providers`.
                              type: string
                            network:
                              description: "A network that exists, in place of one that Keelson makes: a VPC's id on `aws`, a name or path on `gcp`, or a virtual network's id on `azure`. Give it together with `subnet`."
                              nullable: true
                              type: string
                            region:
                              description: The provider's region. On `docker` it is only a name.
                              type: string
                            runtime:
                              description: >-
                                On `docker`, the OCI runtime of the nodes' containers, such as `runc`. The
                                default is the engine's own.
                              nullable: true
                              type: string
                            subnet:
                              description: "The machines' subnet in `network`: its id on `aws`, its name or path on `gcp`, or its name on `azure`. It must reach the internet, and the machines get public addresses."
                              nullable: true
                              type: string
                            zone:
                              description: >-
                                The availability zone. Without one, the nodes are spread over the region. Where
                                the provider has no zones, it is only a label.
                              nullable: true
                              type: string
                          required:
                          - name
                          - region
                          type: object
                        serverType:
                          description: >-
                            The provider's name for the machine size. On `docker`, write `container`. A
                            change replaces the machines.
                          type: string
                        spot:
                          description: >-
                            Use machines that the cloud may reclaim. For aws, azure, gcp, oci and verda,
                            and never for control nodes.
                          type: boolean
                        storageDiskSize:
                          description: "The size in GB of each compute node's data disk: 0 for none, or 50 and up. The default is 50, and none on `docker`."
                          format: int32
                          nullable: true
                          type: integer
                        sysctls:
                          additionalProperties:
                            type: string
                          description: "Kernel parameters for every node, such as `vm.max_map_count: \"262144\"`."
                          type: object
                        tags:
                          additionalProperties:
                            type: string
                          description: >-
                            Tags for the machines and their disks at the cloud, where it has tags. They
                            change in place.
                          type: object
                        taints:
                          description: Taints for every node.
                          items:
                            description: A Kubernetes taint.
                            properties:
                              effect:
                                description: What happens to pods that do not tolerate the taint.
                                enum:
                                - NoSchedule
                                - PreferNoSchedule
                                - NoExecute
                                type: string
                              key:
                                description: The taint's key.
                                type: string
                              timeAdded:
                                description: "Ignored: Kubernetes sets the time itself."
                                format: date-time
                                nullable: true
                                type: string
                              value:
                                description: The taint's value.
                                nullable: true
                                type: string
                            required:
                            - effect
                            - key
                            type: object
                          type: array
                        upgrade:
                          description: >-
                            How the nodes get a new Kubernetes version or new machines, where they are
                            compute nodes.
                          nullable: true
                          properties:
                            maxSurge:
                              description: With `Surge`, how many nodes the pool may have above its size. The default is 1.
                              format: int32
                              maximum: 1000.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                            maxUnavailable:
                              description: >-
                                How many nodes may be out of service at once. The default is 1 with `InPlace`
                                and 0 with `Surge`.
                              format: int32
                              maximum: 1000.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                            soak:
                              description: >-
                                With `BlueGreen`, how long the old nodes stay, drained and cordoned. The
                                default is `1h`.
                              nullable: true
                              type: string
                            strategy:
                              description: "`InPlace` (the default) upgrades each node where it is, `Surge` replaces a few at a time, and `BlueGreen` builds a whole new pool first. A static pool is always `InPlace`."
                              enum:
                              - InPlace
                              - Surge
                              - BlueGreen
                              - null
                              nullable: true
                              type: string
                          type: object
                      required:
                      - image
                      - name
                      - providerSpec
                      - serverType
                      type: object
                    type: array
                  static:
                    description: Pools of machines that already exist.
                    items:
                      description: Machines that already exist and are reached over SSH.
                      properties:
                        annotations:
                          additionalProperties:
                            type: string
                          description: Annotations for every node.
                          type: object
                        behindNat:
                          description: >-
                            Whether nodes elsewhere cannot dial these machines. The default is true with a
                            `jumpHost`, or with a private `endpoint` that is not the machine's own address.
                          nullable: true
                          type: boolean
                        cell:
                          description: >-
                            The cell that this pool belongs to. Other cells give it redundancy, so it may
                            sit in one zone.
                          nullable: true
                          type: string
                        hooks:
                          description: Ansible playbooks that run on each node as it joins and leaves.
                          nullable: true
                          properties:
                            afterJoin:
                              description: Run once the node has joined, before it takes pods.
                              items:
                                type: string
                              type: array
                            beforeJoin:
                              description: Run once the node is on the mesh, before kubeadm.
                              items:
                                type: string
                              type: array
                            beforeRemoval:
                              description: Run once the node is drained, and when its cluster is deleted.
                              items:
                                type: string
                              type: array
                            templatesRef:
                              description: The TemplateGitReference.
                              properties:
                                name:
                                  description: The name of the TemplateGitReference. Empty means the default templates.
                                  type: string
                                namespace:
                                  description: Its namespace. The default is the namespace in which Keelson runs.
                                  nullable: true
                                  type: string
                              required:
                              - name
                              type: object
                          required:
                          - templatesRef
                          type: object
                        jumpHost:
                          description: The host through which SSH reaches the machines.
                          nullable: true
                          properties:
                            endpoint:
                              description: Its IP address or host name.
                              type: string
                            hostKey:
                              description: >-
                                Its public host key, such as `ssh-ed25519 AAAA...`. The default is the one that
                                it shows at first contact.
                              nullable: true
                              type: string
                            secretRef:
                              description: The Secret whose key `privatekey` holds the SSH private key.
                              properties:
                                name:
                                  description: The name of the Secret.
                                  type: string
                                namespace:
                                  description: The namespace of the Secret.
                                  type: string
                              required:
                              - name
                              - namespace
                              type: object
                              x-kubernetes-map-type: atomic
                            sshPort:
                              description: Its SSH port. The default is 22.
                              format: int32
                              maximum: 65535.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            username:
                              description: The SSH user, who needs no privileges. The default is `root`.
                              nullable: true
                              type: string
                          required:
                          - endpoint
                          - secretRef
                          type: object
                        kubelet:
                          description: >-
                            Fields of the KubeletConfiguration, such as `evictionHard`. A change restarts
                            the kubelets, within `upgrade.maxUnavailable`.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        labels:
                          additionalProperties:
                            type: string
                          description: >-
                            Labels for every node. Keys and values are lower-cased, with `-` for each
                            space, `:` and `_`.
                          type: object
                        name:
                          description: >-
                            The name by which a cluster refers to this pool, and the start of its nodes'
                            names. 63 characters at most.
                          type: string
                        nodeProfile:
                          description: >-
                            Whether the nodes are a `machine` (the default) or a `container`. It cannot
                            change while the pool is in use.
                          enum:
                          - machine
                          - container
                          - null
                          nullable: true
                          type: string
                        nodes:
                          description: The machines, 1000 at most.
                          items:
                            description: One machine of a static pool.
                            properties:
                              address:
                                description: "With `wireguard: false`, the IPv4 address at which the other nodes reach it. The default is `endpoint`. It cannot change while the host is in use."
                                nullable: true
                                type: string
                              endpoint:
                                description: "The machine's IP address or host name. It is the node's identity: a new endpoint is a new node."
                                type: string
                              hostKey:
                                description: >-
                                  The machine's public host key, such as `ssh-ed25519 AAAA...`. The default is
                                  the one that it shows at first contact.
                                nullable: true
                                type: string
                              name:
                                description: >-
                                  The name of its Node. The default is the pool's name and a number. It cannot
                                  change while the host is in use.
                                nullable: true
                                type: string
                              providerId:
                                description: >-
                                  The `providerID` of its Node. The default is `claudie://` and its name, and
                                  none on an adopted node. It cannot change while the host is in use.
                                nullable: true
                                type: string
                              secretRef:
                                description: The Secret whose key `privatekey` holds the SSH private key.
                                properties:
                                  name:
                                    description: The name of the Secret.
                                    type: string
                                  namespace:
                                    description: The namespace of the Secret.
                                    type: string
                                required:
                                - name
                                - namespace
                                type: object
                                x-kubernetes-map-type: atomic
                              username:
                                description: >-
                                  The SSH user, who must be root or have sudo without a password. The default is
                                  `root`.
                                nullable: true
                                type: string
                            required:
                            - endpoint
                            - secretRef
                            type: object
                          type: array
                        patching:
                          description: >-
                            Install security updates, and reboot the hosts that need it. The default is
                            false.
                          nullable: true
                          type: boolean
                        preBootstrapCommands:
                          description: "Shell commands that run as root on each node: before anything is installed, and before the kubelet at every boot."
                          items:
                            type: string
                          type: array
                        site:
                          description: >-
                            Names the machines' private network. Machines of one site use their private
                            addresses. The default is a site for each subnet and router.
                          nullable: true
                          type: string
                        sshPort:
                          description: The SSH port of every machine. The default is 22.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        sysctls:
                          additionalProperties:
                            type: string
                          description: "Kernel parameters for every node, such as `vm.max_map_count: \"262144\"`."
                          type: object
                        taints:
                          description: Taints for every node.
                          items:
                            description: A Kubernetes taint.
                            properties:
                              effect:
                                description: What happens to pods that do not tolerate the taint.
                                enum:
                                - NoSchedule
                                - PreferNoSchedule
                                - NoExecute
                                type: string
                              key:
                                description: The taint's key.
                                type: string
                              timeAdded:
                                description: "Ignored: Kubernetes sets the time itself."
                                format: date-time
                                nullable: true
                                type: string
                              value:
                                description: The taint's value.
                                nullable: true
                                type: string
                            required:
                            - effect
                            - key
                            type: object
                          type: array
                        upgrade:
                          description: >-
                            How the nodes get a new Kubernetes version or new machines, where they are
                            compute nodes.
                          nullable: true
                          properties:
                            maxSurge:
                              description: With `Surge`, how many nodes the pool may have above its size. The default is 1.
                              format: int32
                              maximum: 1000.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                            maxUnavailable:
                              description: >-
                                How many nodes may be out of service at once. The default is 1 with `InPlace`
                                and 0 with `Surge`.
                              format: int32
                              maximum: 1000.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                            soak:
                              description: >-
                                With `BlueGreen`, how long the old nodes stay, drained and cordoned. The
                                default is `1h`.
                              nullable: true
                              type: string
                            strategy:
                              description: "`InPlace` (the default) upgrades each node where it is, `Surge` replaces a few at a time, and `BlueGreen` builds a whole new pool first. A static pool is always `InPlace`."
                              enum:
                              - InPlace
                              - Surge
                              - BlueGreen
                              - null
                              nullable: true
                              type: string
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                type: object
              providers:
                description: The accounts in which machines and DNS records are made.
                items:
                  description: An account at a cloud, or some Docker engines.
                  properties:
                    engines:
                      description: >-
                        On `docker`, the engines among which each new node is placed. Without any, all
                        nodes go to the engine of `secretRef`.
                      items:
                        description: A Docker engine that takes nodes.
                        properties:
                          cpuCount:
                            description: >-
                              The processors that nodes may take together. The default is all that the engine
                              has.
                            format: int32
                            minimum: 0.0
                            nullable: true
                            type: integer
                          memory:
                            description: >-
                              The memory in GB that nodes may take together. The default is all that the
                              engine has.
                            format: int32
                            minimum: 0.0
                            nullable: true
                            type: integer
                          name:
                            description: The name under which placements are stored. 63 characters at most.
                            type: string
                          secretRef:
                            description: >-
                              The Secret with the engine's `host` and `network`. The default is the
                              provider's.
                            nullable: true
                            properties:
                              name:
                                description: The name of the Secret.
                                type: string
                              namespace:
                                description: The namespace of the Secret.
                                type: string
                            required:
                            - name
                            - namespace
                            type: object
                            x-kubernetes-map-type: atomic
                        required:
                        - name
                        type: object
                      maxItems: 100
                      type: array
                    name:
                      description: >-
                        The name by which pools and DNS settings refer to this provider. 63 characters
                        at most.
                      maxLength: 63
                      minLength: 1
                      type: string
                    providerType:
                      description: >-
                        Which cloud this is. `docker` makes nodes as containers, and `cloudflare`
                        serves DNS only.
                      enum:
                      - aws
                      - azure
                      - cloudflare
                      - cloudrift
                      - docker
                      - exoscale
                      - gcp
                      - hetzner
                      - oci
                      - openstack
                      - ovh
                      - vastai
                      - verda
                      type: string
                    secretRef:
                      description: The Secret that holds the credentials. Its keys depend on `providerType`.
                      properties:
                        name:
                          description: The name of the Secret.
                          type: string
                        namespace:
                          description: The namespace of the Secret.
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
                      x-kubernetes-map-type: atomic
                    templates:
                      description: >-
                        A Git repository of OpenTofu templates, in the form of Claudie v0.15. Prefer
                        `templatesRef`.
                      nullable: true
                      properties:
                        path:
                          description: The directory that holds the templates of this provider type.
                          type: string
                        repository:
                          description: The full URL of the Git repository.
                          type: string
                        tag:
                          description: A tag that is a semantic version. The default is the repository's HEAD.
                          nullable: true
                          type: string
                      required:
                      - path
                      - repository
                      type: object
                    templatesRef:
                      description: A TemplateGitReference whose OpenTofu templates replace the built-in ones.
                      nullable: true
                      properties:
                        name:
                          description: The name of the TemplateGitReference. Empty means the default templates.
                          type: string
                        namespace:
                          description: Its namespace. The default is the namespace in which Keelson runs.
                          nullable: true
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - name
                  - providerType
                  - secretRef
                  type: object
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            description: What Keelson has made of the manifest.
            nullable: true
            properties:
              clusters:
                additionalProperties:
                  properties:
                    apiEndpoint:
                      description: The host of the kubeconfig's server.
                      nullable: true
                      type: string
                    autoscaledPools:
                      additionalProperties:
                        properties:
                          shortfall:
                            description: Why Keelson lowered it.
                            nullable: true
                            type: string
                          targetSize:
                            format: int32
                            type: integer
                        required:
                        - targetSize
                        type: object
                      description: The autoscaled pools, by name.
                      type: object
                    certificateExpiry:
                      description: When the first of the authority's and the control nodes' certificates expires.
                      format: date-time
                      nullable: true
                      type: string
                    events:
                      description: >-
                        Why nodes were repaired, rebooted, replaced or destroyed; the last 20, oldest
                        first. Each was a Kubernetes event too.
                      items:
                        properties:
                          message:
                            type: string
                          reason:
                            description: The kind of event, as one fixed word.
                            type: string
                          timestamp:
                            description: >-
                              Time is a wrapper around time.Time which supports correct marshaling to YAML
                              and JSON.  Wrappers are provided for many of the factory methods that the time
                              package offers.
                            format: date-time
                            type: string
                        required:
                        - message
                        - reason
                        - timestamp
                        type: object
                      type: array
                    health:
                      description: Ready, Progressing, Degraded, Failing, Paused, Deleting or Released.
                      type: string
                    id:
                      description: The cluster's name with its hash. The names of the output Secrets start with it.
                      type: string
                    lastSnapshot:
                      description: When the latest snapshot of etcd was taken.
                      format: date-time
                      nullable: true
                      type: string
                    loadBalancers:
                      additionalProperties:
                        properties:
                          addresses:
                            description: Of the nodes that are healthy.
                            items:
                              type: string
                            type: array
                          hostname:
                            nullable: true
                            type: string
                        required:
                        - addresses
                        type: object
                      description: By lower-cased name.
                      type: object
                    message:
                      description: What is being done and waited for, one line each. Empty when done.
                      type: string
                    nodes:
                      description: >-
                        At most 100 nodes; on a larger cluster, those that are not simply ready come
                        first.
                      items:
                        properties:
                          activity:
                            description: What a worker is doing for the node right now.
                            nullable: true
                            type: string
                          address:
                            description: The address on the WireGuard mesh, or in the network of a managed cluster.
                            type: string
                          engine:
                            description: The Docker engine that the node is placed on, if its provider has several.
                            nullable: true
                            type: string
                          name:
                            type: string
                          needsReboot:
                            description: >-
                              Whether it still runs a kernel or a program that an update has replaced. Left
                              out while that is not known.
                            nullable: true
                            type: boolean
                          pendingUpdates:
                            description: How many packages lack a security update. Left out while that is not known.
                            format: int64
                            nullable: true
                            type: integer
                          role:
                            description: control, compute or balancer.
                            type: string
                          stage:
                            description: >-
                              Provisioning, Preparing, Connecting, Joining, Starting, Ready, NotReady,
                              Restarting, Upgrading, Patching, Rebooting, Retiring or Removing.
                            type: string
                        required:
                        - address
                        - name
                        - role
                        - stage
                        type: object
                      type: array
                    outputNamespace:
                      description: The namespace of the output Secrets.
                      type: string
                    phase:
                      description: "The worker of the oldest task: None, Terraformer, Ansibler, KubeEleven or Kuber."
                      type: string
                    previous:
                      description: The last three finished tasks, oldest first.
                      items:
                        properties:
                          stage:
                            description: TERRAFORMER, ANSIBLER, KUBE_ELEVEN or KUBER.
                            type: string
                          status:
                            description: DONE or ERROR.
                            type: string
                          taskDescription:
                            type: string
                          timestamp:
                            description: When the task ended.
                            format: date-time
                            type: string
                        required:
                        - stage
                        - status
                        - taskDescription
                        - timestamp
                        type: object
                      type: array
                    readyNodes:
                      description: How many of the wanted nodes are ready.
                      format: int32
                      type: integer
                    state:
                      description: WAIT_FOR_PICKUP, IN_PROGRESS, DONE or ERROR.
                      type: string
                    templateCommits:
                      additionalProperties:
                        type: string
                      description: The commit that the external templates of a pool are pinned to, by pool id.
                      type: object
                    version:
                      description: The Kubernetes version that the control plane runs, or is being upgraded to.
                      type: string
                    waits:
                      description: What holds the cluster up; at most 20.
                      items:
                        properties:
                          blocker:
                            type: string
                          reason:
                            description: The kind of wait, as one fixed word.
                            type: string
                          since:
                            description: >-
                              Time is a wrapper around time.Time which supports correct marshaling to YAML
                              and JSON.  Wrappers are provided for many of the factory methods that the time
                              package offers.
                            format: date-time
                            type: string
                          subject:
                            description: >-
                              The node, the pool, the machines, the DNS records, the add-on or the cluster
                              that waits.
                            type: string
                          wayOut:
                            type: string
                        required:
                        - blocker
                        - reason
                        - since
                        - subject
                        - wayOut
                        type: object
                      type: array
                    wantedNodes:
                      format: int32
                      type: integer
                  required:
                  - id
                  - message
                  - outputNamespace
                  - phase
                  - previous
                  - readyNodes
                  - state
                  - version
                  - wantedNodes
                  type: object
                description: By lower-cased cluster name.
                type: object
              conditions:
                description: >-
                  Accepted says whether the spec is in force. Ready says whether every cluster
                  matches it. Until then, Reconciling or Stalled says whether waiting helps.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodes:
                description: The ready and the wanted nodes of all clusters, as in 5/6.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              state:
                description: >-
                  WATCHING_FOR_CHANGES when nothing is left to do, else IN_PROGRESS, ERROR or
                  SCHEDULED_FOR_DELETION.
                type: string
              version:
                description: The clusters' versions, each once, for `kubectl get`.
                type: string
              warnings:
                description: The validator's warnings about the spec.
                items:
                  type: string
                type: array
            type: object
        title: InputManifest
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: claudie
  name: templategitreferences.claudie.io
spec:
  group: claudie.io
  names:
    kind: TemplateGitReference
    plural: templategitreferences
    singular: templategitreference
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.endpoint.url
      name: URL
      type: string
    - jsonPath: .spec.commit
      name: Commit
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A revision of a git repository with templates.
        properties:
          spec:
            description: Where in a git repository the templates are.
            properties:
              auth:
                description: The credentials for a private repository.
                nullable: true
                properties:
                  secretRef:
                    description: The Secret with the key `token`, and optionally `username`.
                    nullable: true
                    properties:
                      name:
                        description: The name of the Secret.
                        type: string
                      namespace:
                        description: The namespace of the Secret.
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
              commit:
                description: A commit hash of 40 or 64 hex digits, else a tag, else a branch.
                type: string
              endpoint:
                description: Where the repository is.
                properties:
                  protocol:
                    description: How the repository is fetched.
                    enum:
                    - https
                    type: string
                  url:
                    description: The host and path, with no scheme, such as `github.com/example/templates`.
                    type: string
                required:
                - protocol
                - url
                type: object
              paths:
                description: The directories inside the repository.
                properties:
                  configK8s:
                    description: >-
                      Kubernetes configuration. Claudie's schema requires it, and neither Claudie nor
                      Keelson reads it.
                    type: string
                  configLb:
                    description: >-
                      Load balancer configuration. Claudie's schema requires it, and neither Claudie
                      nor Keelson reads it.
                    type: string
                  manifestsK8s:
                    description: >-
                      Kubernetes manifests. Claudie's schema requires it, and neither Claudie nor
                      Keelson reads it.
                    type: string
                  playbooks:
                    description: The Ansible playbooks that pools name in `hooks`.
                    type: string
                  terraformer:
                    description: The OpenTofu templates, with one subdirectory for each provider type.
                    type: string
                required:
                - configK8s
                - configLb
                - manifestsK8s
                - playbooks
                - terraformer
                type: object
            required:
            - commit
            - endpoint
            - paths
            type: object
        title: TemplateGitReference
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: claudie
  name: bundles.keelson.io
spec:
  group: keelson.io
  names:
    kind: Bundle
    plural: bundles
    singular: bundle
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.readyClusters
      name: Ready
      type: integer
    - jsonPath: .status.wantedClusters
      name: Clusters
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[0].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Software for the clusters of a namespace.
        properties:
          spec:
            description: The software, and the clusters that get it.
            properties:
              clusterSelector:
                description: >-
                  The clusters that get it, by their `labels`. `{}` selects all. Without it, only
                  those that name it as their `blueprint` do.
                nullable: true
                properties:
                  matchExpressions:
                    description: Conditions that must all hold.
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How it is tested.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For `In` and `NotIn`.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be there.
                    type: object
                type: object
              clusterValues:
                description: Laid over `values` in order, each on the clusters that it selects.
                items:
                  description: Values for some clusters.
                  properties:
                    selector:
                      description: The clusters. Each also has the label `keelson.io/cluster`, with its name.
                      properties:
                        matchExpressions:
                          description: Conditions that must all hold.
                          items:
                            description: A condition on one label.
                            properties:
                              key:
                                description: The label's key.
                                type: string
                              operator:
                                description: How it is tested.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: For `In` and `NotIn`.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there.
                          type: object
                      type: object
                    values:
                      description: Maps are merged, and anything else replaces what was there.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - selector
                  - values
                  type: object
                type: array
              dependsOn:
                description: The Bundles, or add-ons of Keelson's, that must be healthy on a cluster first.
                items:
                  type: string
                type: array
              ignore:
                description: >-
                  Fields that get the source's value when their object is made, and are then left
                  to others.
                items:
                  description: Some fields of some objects.
                  properties:
                    paths:
                      description: JSON pointers, such as `/spec/replicas`. A `/` within a key is written `~1`.
                      items:
                        type: string
                      type: array
                    target:
                      description: The objects. The default is all of the Bundle's.
                      properties:
                        group:
                          description: The API group, such as `apps`.
                          nullable: true
                          type: string
                        kind:
                          description: The kind, such as `Deployment`.
                          nullable: true
                          type: string
                        name:
                          description: The object's name.
                          nullable: true
                          type: string
                        namespace:
                          description: The object's namespace.
                          nullable: true
                          type: string
                      type: object
                  required:
                  - paths
                  type: object
                type: array
              interval:
                description: The time between looks for a new commit, and for drift. The default is `5m`.
                nullable: true
                type: string
              keepDrift:
                description: Report drift as `Modified`, and leave it.
                type: boolean
              keepObjects:
                description: >-
                  Leave the objects on a cluster that is no longer selected, and when the Bundle
                  is deleted.
                type: boolean
              maxAtOnce:
                description: How many clusters take a change at once. The default is 1.
                format: int32
                maximum: 10000.0
                minimum: 1.0
                nullable: true
                type: integer
              namespace:
                description: >-
                  In each cluster, the namespace of objects that name none. It is created. The
                  default is `default`.
                nullable: true
                type: string
              recreate:
                description: >-
                  Delete an object and make it anew when an immutable field changes. One that may
                  hold data never is.
                type: boolean
              source:
                description: Where the objects come from.
                properties:
                  chart:
                    description: A chart of a repository.
                    nullable: true
                    properties:
                      name:
                        description: The chart's name.
                        type: string
                      repository:
                        description: The repository's URL, with `https://`, `http://` or `oci://`.
                        type: string
                      version:
                        description: One exact version.
                        type: string
                    required:
                    - name
                    - repository
                    - version
                    type: object
                  git:
                    description: A folder of a git repository.
                    nullable: true
                    properties:
                      path:
                        description: The folder. The default is the repository's root.
                        nullable: true
                        type: string
                      revision:
                        description: >-
                          A commit hash, else a tag, else a branch. The default is the repository's
                          default branch.
                        nullable: true
                        type: string
                      url:
                        description: The repository's URL, with `https://`.
                        type: string
                    required:
                    - url
                    type: object
                  inline:
                    description: Kubernetes objects, as YAML.
                    nullable: true
                    type: string
                  secretName:
                    description: A Secret beside the Bundle, with the key `token` and optionally `username`.
                    nullable: true
                    type: string
                type: object
              timeout:
                description: >-
                  How long the objects may be unhealthy before the cluster counts as failed, and
                  a chart's hook may run. The default is `10m`.
                nullable: true
                type: string
              values:
                description: A chart's values. Other objects take them as `${values.a.b}`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - source
            type: object
          status:
            default:
              observedGeneration: -1
            description: How far the Bundle has come.
            nullable: true
            properties:
              clusters:
                description: At most 200; those that need attention come first.
                items:
                  properties:
                    commit:
                      description: The commit, chart version or digest that the cluster has, or is being given.
                      nullable: true
                      type: string
                    manifest:
                      description: The InputManifest.
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    state:
                      description: Ready, Modified, Failed, Applying, Waiting or Removing.
                      type: string
                  required:
                  - manifest
                  - name
                  - state
                  type: object
                type: array
              conditions:
                description: >-
                  Ready says whether every selected cluster has the source's latest commit,
                  healthy and unmodified. Until then, Reconciling or Stalled says whether waiting helps.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              readyClusters:
                format: int32
                type: integer
              state:
                description: The worst state of any cluster, or Refused while the spec is not in force.
                type: string
              wantedClusters:
                format: int32
                type: integer
            type: object
        title: Bundle
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: claudie
  name: clusterrequests.keelson.io
spec:
  group: keelson.io
  names:
    kind: ClusterRequest
    plural: clusterrequests
    singular: clusterrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .status.granted
      name: Granted
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One user's request to a cluster. It is acted on once, when it is created.
        properties:
          spec:
            description: What is asked for, of which cluster, and by whom.
            properties:
              action:
                description: The user needs the verb `request` on the manifest's subresource of this name.
                enum:
                - kubeconfig-view
                - kubeconfig-edit
                - kubeconfig-admin
                - snapshot
                - restore
                - renew
                - scale
                - rotate
                - finish-rotation
                - node-reboot
                - node-replace
                - node-remove
                - node-cancel
                - node-resume
                type: string
              at:
                description: The present time, in RFC 3339.
                type: string
              cluster:
                description: The id of one of its clusters, as its status has it.
                maxLength: 253
                type: string
              manifest:
                description: The InputManifest, in the request's namespace.
                maxLength: 253
                minLength: 1
                type: string
              user:
                description: Whoever creates the object, as `kubectl auth whoami` names them.
                maxLength: 1024
                type: string
              with:
                default: {}
                description: What the action needs.
                properties:
                  keys:
                    description: "For a rotation and its finish: the keys, as `keelson credentials list` names them."
                    items:
                      type: string
                    maxItems: 16
                    type: array
                  nodes:
                    description: "For an action on nodes: each as NAME@INCARNATION, both from the cluster's report."
                    items:
                      maxLength: 300
                      type: string
                    maxItems: 200
                    type: array
                  pool:
                    description: "For a scale: the autoscaled pool. For an action on nodes: a pool that stands for all of its nodes."
                    maxLength: 253
                    nullable: true
                    type: string
                  publicKey:
                    description: "For a kubeconfig: the public key to certify, in PEM."
                    maxLength: 4096
                    nullable: true
                    type: string
                  size:
                    description: "For a scale: the number of nodes."
                    format: int64
                    nullable: true
                    type: integer
                  snapshot:
                    description: "For a restore: the snapshot's name."
                    maxLength: 253
                    nullable: true
                    type: string
                  ttlSeconds:
                    description: "For a kubeconfig: how long it lasts, from 60 to 86400."
                    format: int64
                    nullable: true
                    type: integer
                type: object
            required:
            - action
            - at
            - cluster
            - manifest
            - user
            type: object
            x-kubernetes-validations:
            - message: a request cannot change; make another
              rule: self == oldSelf
          status:
            description: The operator's answer. It holds no secret.
            nullable: true
            properties:
              granted:
                description: Whether the certificate is issued, or the request is on the manifest.
                type: boolean
              login:
                description: "For a kubeconfig: all of it but the private key."
                nullable: true
                properties:
                  certificate:
                    description: The user's, in PEM.
                    type: string
                  certificateAuthority:
                    description: What to trust there, in PEM.
                    type: string
                  server:
                    description: The URL of the cluster's API.
                    type: string
                required:
                - certificate
                - certificateAuthority
                - server
                type: object
              message:
                description: What was done, or why not.
                type: string
            required:
            - granted
            - message
            type: object
        required:
        - spec
        title: ClusterRequest
        type: object
    served: true
    storage: true
    subresources:
      status: {}
