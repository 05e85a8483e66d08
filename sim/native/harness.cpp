// The clock loop around the compiled card. It drives the card's ports and nothing else.
#include <memory>

#include "design.cpp"

// A port is a `wire` if a register drives it, and otherwise a `value`.
template <size_t Bits> const cxxrtl::value<Bits> &current(const cxxrtl::value<Bits> &port) { return port; }
template <size_t Bits> const cxxrtl::value<Bits> &current(const cxxrtl::wire<Bits> &port) { return port.curr; }
template <class Port> uint64_t get(const Port &port) { return current(port).template get<uint64_t>(); }
template <size_t Bits> void put(cxxrtl::value<Bits> &port, uint64_t bits) { port.template set<uint64_t>(bits); }

#include "axi_memory.h"

using Card = cxxrtl_design::p_smgpu;

#define AXI_SIGNALS(X, port)                                                                               \
    X(port, awid) X(port, awaddr) X(port, awlen) X(port, awvalid) X(port, awready)                         \
    X(port, wdata) X(port, wstrb) X(port, wlast) X(port, wvalid) X(port, wready)                           \
    X(port, bid) X(port, bresp) X(port, bvalid) X(port, bready)                                            \
    X(port, arid) X(port, araddr) X(port, arlen) X(port, arvalid) X(port, arready)                         \
    X(port, rid) X(port, rdata) X(port, rresp) X(port, rlast) X(port, rvalid) X(port, rready)
#define REFERENCE(port, name) decltype(Card::p_m__axi__##port##__##name) &name = card.p_m__axi__##port##__##name;

struct HostPort { Card &card; AXI_SIGNALS(REFERENCE, host) };

#if __has_include("blocks.cpp")
#include "fabric.h"
#else
struct MemoryPort { Card &card; AXI_SIGNALS(REFERENCE, mem) };

class DeviceMemory {
public:
    DeviceMemory(Card &card, smgpu_memory memory, std::minstd_rand *random) : card_(card), memory_(memory, random) {}

    void drive(uint64_t now) { memory_.drive(MemoryPort{card_}, now); }
    void sample(uint64_t now) { memory_.sample(MemoryPort{card_}, now); }

private:
    Card &card_;
    AxiMemory<decltype(Card::p_m__axi__mem__rdata)::bits / 8> memory_;
};
#endif

// Called in each cycle, while the registers still hold their values from before the clock's edge.
using Observer = void(void *context, uint64_t cycle);

class Bench {
public:
    Bench(smgpu_memory device, smgpu_memory host, int64_t stall_seed)
        : random_(stall_seed + 1),
          memory_(card_, device, stall_seed < 0 ? nullptr : &random_),
          host_(host, stall_seed < 0 ? nullptr : &random_),
          stalls_(stall_seed >= 0) {
        put(card_.p_rst, 1);
        tick();
        put(card_.p_rst, 0);
    }

    uint64_t interrupts = 0;  // rising edges

    void allow_dma(bool allowed) { host_.is_reachable = allowed; }

    const Card *card() const { return &card_; }
    void observe(Observer *observer, void *context) { observer_ = observer, observer_context_ = context; }

    uint64_t run(uint64_t cycles, bool until_interrupt) {
        uint64_t passed = 0;
        do
            tick();
        while (++passed < cycles && !(until_interrupt && get(card_.p_irq)));
        return passed;
    }

    // Both return -1 if the card does not answer, or refuses.
    int64_t read(uint32_t offset) {
        put(card_.p_s__axil__araddr, offset);
        put(card_.p_s__axil__arvalid, 1);
        put(card_.p_s__axil__rready, 1);
        int64_t word = -1;
        for (unsigned waited = 0; waited < PATIENCE && word < 0; waited++)
            tick([&] {
                if (get(card_.p_s__axil__arready))
                    put(card_.p_s__axil__arvalid, 0);
                if (get(card_.p_s__axil__rvalid) && !get(card_.p_s__axil__rresp))
                    word = get(card_.p_s__axil__rdata);
            });
        return word;
    }

    int write(uint32_t offset, uint32_t word) {
        // With stalls, the address and the data take turns at coming late.
        const unsigned turn = stalls_ ? writes_++ % 3 : 0;
        put(card_.p_s__axil__wstrb, 0xF);
        put(card_.p_s__axil__bready, 1);
        int status = -1;
        for (unsigned waited = 0; waited < PATIENCE && status < 0; waited++) {
            if (waited == (turn == 1 ? LATENESS : 0)) {
                put(card_.p_s__axil__awaddr, offset);
                put(card_.p_s__axil__awvalid, 1);
            }
            if (waited == (turn == 2 ? LATENESS : 0)) {
                put(card_.p_s__axil__wdata, word);
                put(card_.p_s__axil__wvalid, 1);
            }
            tick([&] {
                if (get(card_.p_s__axil__awready))
                    put(card_.p_s__axil__awvalid, 0);
                if (get(card_.p_s__axil__wready))
                    put(card_.p_s__axil__wvalid, 0);
                if (get(card_.p_s__axil__bvalid) && !get(card_.p_s__axil__bresp))
                    status = 0;
            });
        }
        return status;
    }

private:
    static constexpr unsigned PATIENCE = 1000, LATENESS = 3;

    void tick() { tick([] {}); }

    // One evaluation a cycle: it gives both the outputs before the edge and the registers after it.
    // That holds because the design settles in one pass, which the build checks.
    template <class Sample>
    void tick(Sample &&sample_registers) {
        memory_.drive(now_);
        host_.drive(HostPort{card_}, now_);
        put(card_.prev_p_clk, 0);
        put(card_.p_clk, 1);
        evaluate();
        if (observer_)
            observer_(observer_context_, now_);
        memory_.sample(now_);
        host_.sample(HostPort{card_}, now_);
        sample_registers();
        const bool was_interrupting = get(card_.p_irq);
        commit();
        interrupts += get(card_.p_irq) && !was_interrupting;
        now_++;
    }

    [[gnu::noinline]] void evaluate() { card_.eval(); }
    [[gnu::noinline]] void commit() { card_.commit(); }

    Card card_;
    std::minstd_rand random_;
    DeviceMemory memory_;
    AxiMemory<decltype(Card::p_m__axi__host__rdata)::bits / 8> host_;
    const bool stalls_;
    unsigned writes_ = 0;
    uint64_t now_ = 0;
    Observer *observer_ = nullptr;
    void *observer_context_ = nullptr;
};

#pragma GCC visibility push(default)
extern "C" {
void *smgpu_open(smgpu_memory device, smgpu_memory host, int64_t stall_seed) {
    return new Bench(device, host, stall_seed);
}
void smgpu_close(void *bench) { delete static_cast<Bench *>(bench); }
int64_t smgpu_read(void *bench, uint32_t offset) { return static_cast<Bench *>(bench)->read(offset); }
int smgpu_write(void *bench, uint32_t offset, uint32_t word) { return static_cast<Bench *>(bench)->write(offset, word); }
uint64_t smgpu_run(void *bench, uint64_t cycles, bool until_interrupt) {
    return static_cast<Bench *>(bench)->run(cycles, until_interrupt);
}
uint64_t smgpu_interrupts(void *bench) { return static_cast<Bench *>(bench)->interrupts; }
void smgpu_allow_dma(void *bench, bool allowed) { static_cast<Bench *>(bench)->allow_dma(allowed); }
const void *smgpu_card(void *bench) { return static_cast<Bench *>(bench)->card(); }
void smgpu_observe(void *bench, Observer *observer, void *context) {
    static_cast<Bench *>(bench)->observe(observer, context);
}
}
#pragma GCC visibility pop
