@0xd3a1c57e90b46f28;
# What a dscudasvr answers on a peer lane: reads of a tracked job's state (Track in command.capnp), beside
# the job's commands and kernels. Nothing here changes the job.
#
# The peer sends PeerRequests, each one frame, and need not wait in between. The server answers them in
# order, each with a frame that is a PeerReply and then its data, in frames of 1 MiB but for the last.
# Lanes are alike, and any request may use any of them. A frame that is no request ends its lane.
# common/peer/limits.h has the numbers.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("dscuda::wire");

struct PeerRequest {
  snapshot @0 :Bool;
  # About what saveState last put in slot 0, regions released since included. Else about memory as it is.

  union {
    hello @1 :Void;  # Answers once the server has all that it needs to serve this lane.

    survey @2 :Void;
    # The data is a ChunkDigest (common/digest/digest.h) for each chunk, by region and index. A live survey
    # runs on the GPU, and may have to wait there for the job's kernels. That of a snapshot does not.

    read @3 :Data;
    # ChunkDigests from a survey: 64 at most, of 1 MiB at most in all. The data is their bytes, end to end.
    # Live, these are no older than the last survey, and zeros if the region has gone. In a snapshot, each
    # chunk must still have that digest.
  }
}

struct PeerReply {
  failure @0 :Text;  # If not empty, the cause. There is no data then, and the lane stays usable.
  dataBytes @1 :UInt64;

  # Of a survey:
  light @2 :Bool;  # As in Track.
  obstacle @3 :Text;  # As in LooseState, but only what the job's modules and arrays show.
}
