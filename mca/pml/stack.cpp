#include "mca/pml/stack.hpp"

#include <atomic>

#include "framework/parameter.hpp"
#include "mca/bml/r2/r2.hpp"
#include "mca/pml/ob1/ob1.hpp"

namespace shunt::pml {
namespace {

const Framework btl_framework{
    "btl", SHUNT_BTL_VERSION, sizeof(shunt_btl_component),
    "The transports to use, as a,b, or to leave out, as ^a,b. By default, all that work here"};

// There is only one, but job scripts name it.
const Framework pml_framework{"pml", 1, sizeof(shunt_component), "The point-to-point layer, which is always ob1"};
const shunt_component ob1_component{1, sizeof ob1_component, "pml", "ob1", "Matching, striping, replay and rerouting"};
const BuiltinComponent builtin_ob1{ob1_component};

// Shared with the launcher's thread, which may outlive a wait that ends in an exception.
enum class Fence { waiting, passed, failed };

} // namespace

struct Stack::Layers {
    Job& job;
    std::unique_ptr<bml::Bml> bml;
    std::unique_ptr<ob1::Ob1> pml;

    // The BTLs go first: until they do, they may hold the PML's tokens.
    ~Layers() { bml.reset(); }
};

Stack::Stack(Job& job, bool several_threads) : layers_(new Layers{job}) {
    if (pml_framework.select().empty()) reject_parameter("pml", "empty or ob1");
    const ob1::Settings settings = ob1::Settings::read();
    layers_->bml = bml::r2::open(job, btl_framework.select(), bml::r2::Settings::read());
    layers_->pml = std::make_unique<ob1::Ob1>(*layers_->bml, job.identity().size, settings);
    engine.start(*layers_->pml, {.several_threads = several_threads, .oversubscribed = job.identity().oversubscribed});
}

Stack::~Stack() {
    engine.stop();
}

Pml& Stack::pml() {
    return *layers_->pml;
}

std::vector<bml::DeviceCounters> Stack::counters() const {
    return layers_->bml->counters();
}

// Peers may still need us during the fence: for an acknowledgement, a new lane, or a message that they pull late.
void Stack::finish() {
    ob1::Ob1& pml = *layers_->pml;
    pml.begin_finishing();
    engine.wait_until([&] { return pml.is_drained(); });
    layers_->bml->expect_departures();

    const auto fence = std::make_shared<std::atomic<Fence>>(Fence::waiting);
    layers_->job.start_fence([fence](bool succeeded) {
        *fence = succeeded ? Fence::passed : Fence::failed;
        engine.wake();
    });
    engine.wait_for_outsider([&] { return *fence != Fence::waiting; });
    if (*fence == Fence::failed)
        throw Error(Status::failed, "the launcher gave up waiting for the other ranks to finish");
}

} // namespace shunt::pml
