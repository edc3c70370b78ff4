# What every provider's module is given. Credentials come through the environment.
# A module answers with the output `machines`: for each key of var.machines, its id, address and ssh_port.

variable "cluster_id" {
  description = "The owner of everything that the module makes."
  type        = string
}

variable "region" {
  type = string
}

variable "pools" {
  type = map(object({
    zone        = optional(string)
    server_type = string
    image       = string
    public_key  = string
  }))
}

variable "machines" {
  description = "By full name. Whatever belongs to one machine must use this key in for_each: the guard on plans relies on it."
  type = map(object({
    hostname = string
    pool     = string
  }))
}
