@0xaac07dbf4400f9c1;
using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("dscuda::wire");
