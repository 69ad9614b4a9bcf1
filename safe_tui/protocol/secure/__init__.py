"""Secure aggregation: the double masking of Bonawitz et al. (2017), against active adversaries.

keys          each site signs two fresh X25519 keys.
shares        it deals Shamir shares of its mask key and of its own seed, encrypted to each peer.
update        it uploads its weighted update under its own mask and one mask for each peer.
confirmation  the survivors, whose updates the ledger counts, each sign who they are.
reveal        given enough equal confirmations, each reveals one share for each peer: of the seed
              for a survivor, and of the mask key for a site that dropped out.

Nothing here does I/O. `party` is a site's side, and `board` the coordinator's.
"""
